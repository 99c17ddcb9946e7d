#include "collector/drain/fifo_reader.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "common/base/cleanup.h"
#include "common/base/macros.h"
#include "common/base/memory.h"

enum {
	/* Pipes count against their user's fs.pipe-user-pages-soft, past which the program's own would be tiny. So ours
	 * are as small as can be, and that of the events grows only for a process that fills it. */
	FIRST_PIPE_BYTES = 32 << 10,
	PIPE_BYTES = 256 << 10,
	/* The ledger counts the filter down from here, and the difference is what the process must be told. */
	FILTER_BASE = UINT8_MAX - 1,
};

/* The folder may belong to another user, who could put anything under these names, even a link to someone
 * else's FIFO. */
static int open_fifo(const struct fifo_reader *reader, enum fifo_role role)
{
	char name[FIFO_NAME_BYTES];
	struct stat status;
	fifo_name(name, reader->id, role);
	if (fstatat(reader->folder_fd, name, &status, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISFIFO(status.st_mode))
		return -1;
	AUTO_CLOSE int fd = openat(reader->folder_fd, name,
				   (role == FIFO_REPLIES ? O_WRONLY : O_RDONLY) | O_NONBLOCK | O_CLOEXEC | O_NOFOLLOW);
	return fd >= 0 && fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode) && status.st_nlink == 1 ? take_fd(&fd)
												      : -1;
}

/* tee() leaves the lent pages where they are. The header is read first, so the words before its `end` are complete. */
static bool copy_window(const struct fifo_reader *reader, struct fifo_window *window)
{
	ssize_t length = tee(reader->fds[FIFO_WINDOW], reader->copy_fds[1], sizeof *window, SPLICE_F_NONBLOCK);
	if (length != sizeof *window || read(reader->copy_fds[0], window, FIFO_HEADER_BYTES) != FIFO_HEADER_BYTES)
		return false;
	/* The kernel copies with plain loads. These keep the words after `end`, and before the look at the FIFO. */
	atomic_thread_fence(memory_order_acquire);
	length = read(reader->copy_fds[0], window->words, sizeof window->words);
	atomic_thread_fence(memory_order_acquire);
	return length == sizeof window->words;
}

struct fifo_reader *fifo_reader_create(int folder_fd, const struct fifo_hello *hello)
{
	struct fifo_reader *reader = must_calloc(1, sizeof *reader);
	*reader =
		(struct fifo_reader){ folder_fd, hello->id, hello->reason, .copy_fds = { -1, -1 }, .lane = UINT32_MAX };
	for (enum fifo_role role = 0; role < FIFO_ROLE_COUNT; role++)
		reader->fds[role] = open_fifo(reader, role);
	struct flock lock = { .l_type = F_WRLCK };
	if (reader->fds[FIFO_REPLIES] < 0 || fcntl(reader->fds[FIFO_EVENTS], F_GETLK, &lock) != 0 ||
	    lock.l_type == F_UNLCK || lock.l_pid <= 0) {
		int error = errno;
		fifo_reader_destroy(reader);
		errno = error;
		return NULL;
	}
	reader->pid = lock.l_pid;
	struct fifo_window window;
	reader->sees_window = pipe2(reader->copy_fds, O_CLOEXEC | O_NONBLOCK) == 0 && copy_window(reader, &window) &&
			      window.mark == FIFO_WINDOW_MARK;
	fcntl(reader->fds[FIFO_EVENTS], F_SETPIPE_SZ, FIRST_PIPE_BYTES);
	fcntl(reader->fds[FIFO_REPLIES], F_SETPIPE_SZ, getpagesize());
	fcntl(reader->fds[FIFO_WINDOW], F_SETPIPE_SZ, sizeof window);
	fcntl(reader->copy_fds[0], F_SETPIPE_SZ, sizeof window);
	return reader;
}

void fifo_reader_close(struct fifo_reader *reader)
{
	close(take_fd(&reader->fds[FIFO_REPLIES]));
}

void fifo_reader_destroy(struct fifo_reader *reader)
{
	if (!reader)
		return;
	for (enum fifo_role role = 0; role < FIFO_ROLE_COUNT; role++) {
		char name[FIFO_NAME_BYTES];
		fifo_name(name, reader->id, role);
		unlinkat(reader->folder_fd, name, 0);
		cleanup_close(&reader->fds[role]);
	}
	cleanup_close(&reader->copy_fds[0]);
	cleanup_close(&reader->copy_fds[1]);
	buffer_deinit(&reader->input);
	buffer_deinit(&reader->pieces);
	free(reader);
}

static bool reply(const struct fifo_reader *reader, const void *message, size_t bytes)
{
	return write(reader->fds[FIFO_REPLIES], message, bytes) == (ssize_t)bytes;
}

void fifo_reader_welcome(struct fifo_reader *reader, enum attach_result result, struct shared_file *file,
			 const struct buffer *plans)
{
	struct fifo_welcome welcome = { result, .sees_window = reader->sees_window };
	if (result == ATTACH_OK) {
		welcome.flags = file->header->flags & ~WIRE_FIND_LEAKS;
		welcome.sample_bytes = file->header->sample_bytes;
		memcpy(welcome.library_path, file->header->library_path, sizeof welcome.library_path);
		/* A process that began in shared memory keeps the shared filter. */
		reader->counts_samples = welcome.sample_bytes && reader->reason != FIFO_MLOCKALL;
	}
	if (reader->counts_samples)
		memset(file->bytes + WIRE_FILTER_OFFSET, FILTER_BASE, WIRE_FILTER_BYTES);
	welcome.plan_bytes = plans ? plans->length : 0;
	struct iovec parts[] = { { &welcome, sizeof welcome }, { plans ? plans->bytes : NULL, welcome.plan_bytes } };
	/* The process refuses plans that are cut short. */
	if (welcome.plan_bytes)
		fcntl(reader->fds[FIFO_REPLIES], F_SETPIPE_SZ, sizeof welcome + welcome.plan_bytes + getpagesize());
	if (writev(reader->fds[FIFO_REPLIES], parts, ARRAY_LENGTH(parts)) < 0)
		reader->counts_samples = false;
}

static void take_counts(struct wire_header *header, uint64_t stop_cause, uint64_t children_started,
			uint64_t missed_calls)
{
	header->stop_cause = header->stop_cause ?: stop_cause;
	header->children_started = (int32_t)children_started;
	header->missed_calls = MAX(header->missed_calls, missed_calls);
}

static void take_packets(struct fifo_reader *reader, struct wire_header *header)
{
	struct buffer *input = &reader->input;
	size_t at = 0;
	for (struct fifo_packet packet; input->length - at >= sizeof packet;) {
		memcpy(&packet, input->bytes + at, sizeof packet);
		reader->malformed |= packet.words > 2 * FIFO_BATCH_WORDS;
		if (reader->malformed || input->length - at - sizeof packet < packet.words * sizeof(uint64_t))
			break;
		/* The packet may begin with words that we have already seen through the window. */
		uint64_t seen =
			reader->batch_position > packet.batch_start ? reader->batch_position - packet.batch_start : 0;
		seen = MIN(seen, MIN(packet.words, packet.batch_end - packet.batch_start));
		at += sizeof packet;
		buffer_append(&reader->pieces, input->bytes + at + seen * sizeof(uint64_t),
			      (packet.words - seen) * sizeof(uint64_t));
		at += packet.words * sizeof(uint64_t);
		reader->batch_position = MAX(reader->batch_position, packet.batch_end);
		reader->request = packet.request ?: reader->request;
		take_counts(header, packet.stop_cause, packet.children_started, packet.missed_calls);
	}
	if (at)
		memmove(input->bytes, input->bytes + at, input->length -= at);
}

/* The window is copied first. Whatever was sent before that moment is then in the FIFO, so once that is empty, the rest
 * of the batch comes next. If the batch was overwritten meanwhile, it has been sent, and the copy has nothing new. */
static bool read_more(struct fifo_reader *reader, struct wire_header *header)
{
	struct fifo_window window;
	bool has_window = reader->sees_window && copy_window(reader, &window);
	char bytes[1 << 15];
	ssize_t length = 1;
	for (size_t total = 0; total < PIPE_BYTES && (length = read(reader->fds[FIFO_EVENTS], bytes, sizeof bytes)) > 0;
	     total += length)
		buffer_append(&reader->input, bytes, length);
	if (!reader->has_grown && reader->input.length >= FIRST_PIPE_BYTES / 2) {
		fcntl(reader->fds[FIFO_EVENTS], F_SETPIPE_SZ, PIPE_BYTES);
		reader->has_grown = true;
	}
	reader->has_no_writer = length == 0;
	reader->reads++;
	take_packets(reader, header);
	if (!has_window || length > 0)
		return length > 0;
	uint64_t end = window.end, start = MAX(reader->batch_position, ALIGN_DOWN(end, FIFO_BATCH_WORDS));
	if (start < end) {
		buffer_append(&reader->pieces, &window.words[start % FIFO_BATCH_WORDS],
			      (end - start) * sizeof(uint64_t));
		reader->batch_position = end;
	}
	take_counts(header, window.header.stop_cause, window.header.children_started, window.header.missed_calls);
	header->private_bytes = window.header.private_bytes;
	return false;
}

/* Fails while the lane has no room. */
static bool put_in_lane(struct fifo_reader *reader, struct shared_file *file, uint32_t lane, const void *words,
			size_t bytes)
{
	struct wire_lane *positions = shared_file_lane(file, lane);
	uint64_t head = positions->head, length = wire_lane_bytes(lane), to_end = length - head % length;
	/* The lane stays in the buffer that it has. That may be any, if the process began in shared memory. */
	uint32_t buffer = wire_buffer_at(positions, lane, head);
	reader->malformed |= !shared_file_has_buffer(file, buffer);
	/* A ticket may come first, and a wrap must always fit after the records. */
	uint64_t needed = bytes + 2 * sizeof head;
	if (reader->malformed || head - positions->tail + MIN(needed, to_end) > length)
		return false;
	file->header->lane_count = MAX(file->header->lane_count, lane + 1);
	uint64_t *out = (uint64_t *)(shared_file_buffer(file, buffer) + head % length);
	if (to_end < needed) {
		*out = wire_head(WIRE_WRAP, 0, 0);
		positions->buffers[wire_lap_slot(head + to_end)] = buffer;
		positions->head = head + to_end;
		return put_in_lane(reader, file, lane, words, bytes);
	}
	if (lane != reader->lane) {
		/* After times, this counts on from their deadline: a ticket has no room for WIRE_CLOCK_TIMED. */
		*out++ = wire_ticket(++file->header->clock);
		head += sizeof head;
	}
	reader->lane = lane;
	memcpy(out, words, bytes);
	atomic_store_explicit(&positions->head, head + bytes, memory_order_release);
	return true;
}

bool fifo_reader_pump(struct fifo_reader *reader, struct shared_file *file)
{
	struct buffer *pieces = &reader->pieces;
	bool has_more = true;
	if (reader->next_piece == pieces->length) {
		reader->next_piece = pieces->length = 0;
		has_more = read_more(reader, file->header);
	}
	while (!reader->malformed && reader->next_piece < pieces->length) {
		const uint64_t *piece = (const uint64_t *)(pieces->bytes + reader->next_piece);
		uint32_t lane = *piece >> 32;
		size_t bytes = (uint32_t)*piece * sizeof *piece;
		reader->malformed = lane >= WIRE_MAX_LANES || bytes >= pieces->length - reader->next_piece ||
				    bytes > FIFO_PIECE_WORDS * sizeof *piece;
		if (!reader->malformed && lane >= file->extent_count * WIRE_EXTENT_LANES) {
			file->header->stop_cause = WIRE_STOP_LIMIT;
			pieces->length = reader->next_piece;
			return false;
		}
		if (reader->malformed || !put_in_lane(reader, file, lane, piece + 1, bytes))
			return !reader->malformed;
		reader->next_piece += sizeof *piece + bytes;
	}
	return has_more && !reader->malformed;
}

void fifo_reader_answer(struct fifo_reader *reader)
{
	struct fifo_reply taken = { FIFO_TAKEN, reader->request };
	if (reader->request && reader->next_piece == reader->pieces.length && reply(reader, &taken, sizeof taken))
		reader->request = 0;
}

void fifo_reader_return_samples(struct fifo_reader *reader, struct shared_file *file)
{
	uint8_t *filter = (uint8_t *)file->bytes + WIRE_FILTER_OFFSET;
	for (uint32_t slot = 0; reader->counts_samples && slot < WIRE_FILTER_BYTES; slot++)
		for (; filter[slot] != FILTER_BASE; filter[slot]++)
			if (!reply(reader, &(struct fifo_reply){ FIFO_SAMPLE_FREED, slot }, sizeof(struct fifo_reply)))
				return;
}
