/* The collector, from the shared file to the recording, which must read the same with and without its index.
 * The first byte chooses sampling and the transport. Each step is then an action, a count of words, and those words for
 * a lane or a FIFO. */
#include <fcntl.h>

#include "analyze/load/loader.h"
#include "collector/drain/fifo_reader.h"
#include "collector/drain/merge.h"
#include "collector/output/writer.h"
#include "common/base/cleanup.h"
#include "tests/fuzz/support.h"

/* The low three bits of an action are the lane. */
enum { LANE_MASK = 7, THEN_MERGE = 8, THEN_TICK = 16, THEN_FLUSH = 32, THEN_SET_HEAD = 64, FAR_LANE = 128 };
/* With the FIFO, this bit makes the words the window's `end` and the start of its batch. */
enum { TO_WINDOW = 1 };
enum { SAMPLES = 1, USES_FIFO = 2 };

struct collector {
	struct shared_file file;
	struct ledger ledger;
	struct merge merge;
	struct writer writer;
	struct fifo_reader *fifo; /* NULL for shared memory. */
	int events_fd, window_fd;
};

static void ignore(UNUSED struct ledger *ledger, UNUSED enum wire_op op, UNUSED uint64_t value, UNUSED const char *text)
{
}

static void send_words(struct shared_file *file, uint8_t action, uint8_t count, struct cursor *input)
{
	uint32_t index = (action & FAR_LANE ? WIRE_EXTENT_LANES : 0) + (action & LANE_MASK);
	struct wire_lane *lane = shared_file_lane(file, index);
	uint64_t *words = (uint64_t *)shared_file_buffer(file, index), word = 0;
	file->header->lane_count = MAX(file->header->lane_count, index + 1);
	for (; count && cursor_copy(input, sizeof word, &word); count--, lane->head += sizeof word)
		words[lane->head % wire_lane_bytes(index) / sizeof word] = word;
	if (action & THEN_SET_HEAD)
		lane->head = word;
}

static void open_pipes(struct collector *collector)
{
	int events[2], window[2], copy[2];
	if (pipe2(events, O_NONBLOCK) != 0 || pipe2(window, O_NONBLOCK) != 0 || pipe2(copy, O_NONBLOCK) != 0)
		fuzz_fail("no pipe");
	collector->fifo = must_calloc(1, sizeof *collector->fifo);
	*collector->fifo = (struct fifo_reader){ .folder_fd = -1,
						 .fds = { events[0], -1, window[0] },
						 .copy_fds = { copy[0], copy[1] },
						 .sees_window = true,
						 .lane = UINT32_MAX };
	collector->events_fd = events[1];
	collector->window_fd = window[1];
}

static void send_through_fifo(struct collector *collector, uint8_t action, uint8_t count, struct cursor *input)
{
	static struct fifo_window window;
	uint64_t words[UINT8_MAX + 1] = { 0 };
	size_t bytes = cursor_copy(input, count * sizeof *words, words) ? count * sizeof *words : 0;
	if (action & TO_WINDOW) {
		while (read(collector->fifo->fds[FIFO_WINDOW], &window, sizeof window) > 0)
			;
		window.end = words[0];
		memcpy(window.words, words + 1, sizeof words - sizeof *words);
	}
	if ((action & TO_WINDOW ? write(collector->window_fd, &window, sizeof window)
				: write(collector->events_fd, words, bytes)) < 0)
		fuzz_fail("the reader leaves a pipe full");
	while (fifo_reader_pump(collector->fifo, &collector->file) && !collector->merge.malformed)
		merge_round(&collector->merge);
}

static struct chunk *finish_chunk(struct ledger *ledger)
{
	info_table_write_ages(&ledger->infos);
	return ledger_finish_chunk(ledger, ledger->now_ms);
}

static void run_steps(struct collector *collector, struct cursor input)
{
	for (uint8_t step[2]; cursor_copy(&input, sizeof step, step);) {
		if (!collector->fifo)
			send_words(&collector->file, step[0], step[1], &input);
		else if (!collector->fifo->malformed && !collector->merge.malformed)
			send_through_fifo(collector, step[0], step[1], &input);
		if (step[0] & THEN_MERGE)
			merge_round(&collector->merge);
		if (step[0] & THEN_TICK) {
			ledger_set_time(&collector->ledger, collector->ledger.now_ms + 10);
			ledger_add_time(&collector->ledger, collector->ledger.now_ms);
		}
		if (step[0] & THEN_FLUSH)
			writer_submit(&collector->writer, finish_chunk(&collector->ledger));
	}
	merge_is_wanted(&collector->merge);
	merge_set_goal(&collector->merge);
	while (!merge_reached_goal(&collector->merge))
		merge_round(&collector->merge);
}

static void ignore_close(UNUSED struct writer *writer)
{
}

static void collect(struct cursor input, uint8_t choices, int out_fd)
{
	uint64_t sample_bytes = choices & SAMPLES ? 0x1000 : 0;
	struct collector collector = { .events_fd = -1, .window_fd = -1 };
	if (choices & USES_FIFO)
		open_pipes(&collector);
	struct error err;
	if (!shared_file_init(&collector.file, &err))
		fuzz_fail(err.text);
	ledger_init(&collector.ledger,
		    &(struct ledger_settings){ .sample_bytes = sample_bytes,
					       .filter = (void *)(collector.file.bytes + WIRE_FILTER_OFFSET),
					       .listener = ignore,
					       .spare_stacks = 1 });
	collector.merge = (struct merge){ .file = &collector.file, .ledger = &collector.ledger };
	writer_init(&collector.writer, dup(out_fd), NULL, NULL);
	buffer_printf(&collector.ledger.chunks.chunk.definitions.lines, "v 10400 3\n#format 1\nX a\n%s",
		      sample_bytes ? "#sample 1000\n" : "");
	run_steps(&collector, input);
	writer_finish(&collector.writer, finish_chunk(&collector.ledger), ignore_close);
	fifo_reader_destroy(collector.fifo);
	cleanup_close(&collector.events_fd);
	cleanup_close(&collector.window_fd);
	merge_deinit(&collector.merge);
	ledger_deinit(&collector.ledger);
	shared_file_deinit(&collector.file);
}

static struct costs totals_of(const char *path, bool no_index)
{
	struct error err;
	AUTO(profile_deinit) struct profile profile = { 0 };
	if (!profile_load(&profile, path, &(struct load_options){ .no_index = no_index }, &err))
		fuzz_fail(err.text);
	return profile.totals;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size)
		return 0;
	struct fuzz_file recording = fuzz_file_of(0, "", 0);
	collect(cursor_over(data + 1, size - 1), data[0], recording.fd);
	struct costs indexed = totals_of(recording.path, false), replayed = totals_of(recording.path, true);
	if (memcmp(&indexed, &replayed, sizeof indexed) != 0)
		fuzz_fail("the index disagrees with the events");
	return 0;
}
