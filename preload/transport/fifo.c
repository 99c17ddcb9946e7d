#include "preload/transport/fifo.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/uio.h>

#include "preload/platform/plans.h"
#include "preload/platform/system.h"
#include "preload/transport/descriptors.h"

enum { WAIT_STEP_MS = 100 };

/* Time is counted in steps, so that a time for which we were stopped ourselves counts as one. */
static bool wait_for(long fd, short events, int *waited_ms)
{
	struct pollfd source = { (int)fd, events, 0 };
	long ready = MACHINE_POLL(&source, WAIT_STEP_MS);
	if (ready >= 0 || ready == -EINTR)
		return ready > 0 || (*waited_ms += WAIT_STEP_MS) < WIRE_STALL_SECONDS * 1000;
	/* A process whose limit on descriptors is 0 may not poll. */
	_Atomic uint32_t never_woken = 0;
	system_wait(&never_woken, 0, 1);
	return ++*waited_ms < WIRE_STALL_SECONDS * 1000;
}

static void lend_window(struct fifo *fifo, long fd)
{
	/* A page that was never written would be lent as the kernel's page of zeroes. */
	for (size_t at = 0; at < sizeof fifo->window; at += MACHINE_MIN_PAGE_BYTES)
		((volatile char *)&fifo->window)[at] = 0;
	struct iovec pages = { &fifo->window, sizeof fifo->window };
	if (!system_may_have_unknown_filter() && SYSCALL(SYS_vmsplice, fd, &pages, 1, SPLICE_F_NONBLOCK) > 0)
		fifo->window.mark = FIFO_WINDOW_MARK;
}

static bool send_hello(const char *session, enum fifo_reason reason, uint64_t id)
{
	struct fifo_hello hello = { { WIRE_VERSION, "", plans_request }, reason, id };
	memcpy(hello.hello.password, session + SESSION_PROCESS_PASSWORD_AT, sizeof hello.hello.password);
	long fd = descriptors_open(FIFO_GREETING_NAME, 0, O_RDWR);
	if (fd < 0)
		return false;
	bool sent = SYSCALL(SYS_write, fd, &hello, sizeof hello) == sizeof hello;
	SYSCALL(SYS_close, fd);
	return sent;
}

static enum attach_result receive_welcome(struct fifo *fifo, long fd)
{
	/* The batch is still empty, and the stack may be small. */
	struct fifo_welcome *welcome = (void *)fifo->window.words;
	struct wire_header *header = &fifo->window.header;
	long length = -EAGAIN;
	for (int waited_ms = 0; length == -EAGAIN && wait_for(fd, POLLIN, &waited_ms);) {
		struct pollfd source = { (int)fd, POLLIN, 0 };
		/* Until the collector has opened its end, a read would take that for the end. */
		long ready = MACHINE_POLL(&source, 0);
		if (ready)
			length = SYSCALL(SYS_read, fd, welcome, sizeof *welcome) ?: ready < 0 ? -EAGAIN : 0;
	}
	if (length != sizeof *welcome)
		return ATTACH_NO_FIFO;
	/* The collector has written the welcome and the plans at once. */
	void *plans = plans_make_room(welcome->plan_bytes);
	if (welcome->plan_bytes && (!plans || SYSCALL(SYS_read, fd, plans, welcome->plan_bytes) != welcome->plan_bytes))
		return ATTACH_NO_MEMORY;
	fifo->has_batch = welcome->sees_window;
	header->flags = welcome->flags;
	header->sample_bytes = welcome->sample_bytes;
	memcpy(header->library_path, welcome->library_path, sizeof header->library_path);
	header->owner = welcome->result == ATTACH_OK;
	return welcome->result;
}

static enum attach_result greet(struct fifo *fifo, const char *session, enum fifo_reason reason, uint64_t id)
{
	/* This open fails at once unless a collector is reading. */
	long fd = descriptors_open(FIFO_GREETING_NAME, 0, O_WRONLY);
	for (enum fifo_role role = FIFO_EVENTS; fd >= 0 && role < FIFO_ROLE_COUNT; role++) {
		SYSCALL(SYS_close, fd);
		fd = descriptors_open(NULL, role, O_CREAT | (role == FIFO_WINDOW ? O_RDWR : O_RDONLY));
	}
	if (fd < 0)
		return ATTACH_NO_FIFO;
	lend_window(fifo, fd);
	long events_fd = descriptors_get(FIFO_EVENTS), replies_fd = descriptors_get(FIFO_REPLIES);
	bool greeted = events_fd >= 0 && replies_fd >= 0 &&
		       SYSCALL(SYS_fcntl, events_fd, F_SETLK, &(struct flock){ .l_type = F_WRLCK }) == 0 &&
		       send_hello(session, reason, id);
	enum attach_result result = greeted ? receive_welcome(fifo, replies_fd) : ATTACH_NO_FIFO;
	SYSCALL(SYS_close, fd);
	return result;
}

enum attach_result fifo_open(struct fifo *fifo, const char *session, enum fifo_reason reason)
{
	uint64_t id = descriptors_begin(session);
	enum attach_result result = greet(fifo, session, reason, id);
	if (result != ATTACH_OK)
		descriptors_close();
	descriptors_unlock();
	return result;
}

static bool give_up(struct fifo *fifo, enum wire_stop_cause cause)
{
	fifo->window.header.stop_cause = cause;
	return false;
}

/* Returns whether the recording is still open. */
static bool take_replies(struct fifo *fifo, long fd)
{
	if (fd == -ESRCH)
		return true;
	struct fifo_reply replies[16];
	long length;
	while ((length = SYSCALL(SYS_read, fd, replies, sizeof replies)) > 0) {
		for (size_t i = 0; i < length / sizeof *replies; i++) {
			if (replies[i].type == FIFO_TAKEN)
				fifo->answered = replies[i].value;
			else if (fifo->filter)
				wire_filter_count(fifo->filter, replies[i].value % WIRE_FILTER_BYTES, -1);
		}
	}
	if (length == 0)
		fifo->window.header.owner = 0;
	return length == -EAGAIN || (length != 0 && give_up(fifo, WIRE_STOP_FIFO_LOST));
}

static bool write_all(struct fifo *fifo, long fd, struct iovec *parts, size_t count)
{
	for (int waited_ms = 0; count;) {
		long written = SYSCALL(SYS_writev, fd, parts, count);
		if (written < 0 && written != -EAGAIN)
			return give_up(fifo, WIRE_STOP_FIFO_LOST);
		if (written < 0 && !take_replies(fifo, descriptors_get(FIFO_REPLIES)))
			return false;
		if (written < 0 && !wait_for(fd, POLLOUT, &waited_ms))
			return give_up(fifo, WIRE_STOP_STALLED);
		if (written < 0)
			continue;
		for (waited_ms = 0; count && (size_t)written >= parts->iov_len; parts++, count--)
			written -= (long)parts->iov_len;
		if (count)
			*parts = (struct iovec){ (char *)parts->iov_base + written, parts->iov_len - written };
	}
	return true;
}

/* Under the descriptors' lock: sends what the batch has so far, and then a piece that is not in it. */
static bool send_packet(struct fifo *fifo, long fd, uint64_t piece, const uint64_t *words, size_t count,
			uint32_t request)
{
	struct wire_header *header = &fifo->window.header;
	/* The killed child's record is lost, and later ones would depend on it. */
	if (descriptors_were_abandoned() && header->stop_cause == WIRE_RUNNING)
		header->stop_cause = WIRE_STOP_CHILD_KILLED;
	uint64_t end = atomic_load_explicit(&fifo->window.end, memory_order_acquire);
	uint64_t start = MAX(fifo->sent_position, ALIGN_DOWN(end, FIFO_BATCH_WORDS));
	struct fifo_packet packet = { end - start + (count ? 1 + count : 0),
				      start,
				      end,
				      request,
				      header->stop_cause,
				      header->children_started,
				      header->missed_calls };
	struct iovec parts[] = { { &packet, sizeof packet },
				 { &fifo->window.words[start % FIFO_BATCH_WORDS], (end - start) * sizeof *words },
				 { &piece, count ? sizeof piece : 0 },
				 { (void *)words, count * sizeof *words } };
	/* After a packet that was cut short, nothing more can be understood. */
	if (!header->owner || header->stop_cause == WIRE_STOP_STALLED || header->stop_cause == WIRE_STOP_FIFO_LOST ||
	    fifo->may_have_gap)
		return false;
	/* Without a batch, only a packet can tell why the recording ends. A small one is never cut short. */
	fifo->may_have_gap = fifo->has_batch || sizeof packet + packet.words * sizeof *words > PIPE_BUF;
	fifo->sent_position = end;
	bool is_sent = fd < 0 ? give_up(fifo, WIRE_STOP_FIFO_LOST) : write_all(fifo, fd, parts, ARRAY_LENGTH(parts));
	fifo->may_have_gap = false;
	return is_sent;
}

static bool wait_for_answer(struct fifo *fifo)
{
	long fd = descriptors_get(FIFO_REPLIES);
	for (int waited_ms = 0; fd != -ESRCH && take_replies(fifo, fd);) {
		if (fifo->answered == fifo->requests)
			return true;
		if (!wait_for(fd, POLLIN, &waited_ms))
			return give_up(fifo, WIRE_STOP_STALLED);
	}
	return false;
}

bool fifo_flush(struct fifo *fifo, bool waits)
{
	if (!fifo->window.header.owner)
		return false;
	long fd = descriptors_lock();
	if (fd != -ESRCH && send_packet(fifo, fd, 0, NULL, 0, waits ? ++fifo->requests : 0))
		wait_for_answer(fifo);
	descriptors_unlock();
	return wire_is_open(&fifo->window.header);
}

/* Replies tell of a detach. The busier the program, the more sends may pass between two looks at them. */
static void look_at_replies(struct fifo *fifo)
{
	enum { OFTEN_ENOUGH_MS = 10, MOST_SENDS = 4096 };
	uint64_t now_ms = system_time_ms();
	fifo->sends_between_looks = now_ms - fifo->look_ms < OFTEN_ENOUGH_MS
					    ? MIN(2 * fifo->sends_between_looks + 1, MOST_SENDS)
					    : fifo->sends_between_looks / 8;
	fifo->look_ms = now_ms;
	fifo->sends_until_look = fifo->sends_between_looks;
	take_replies(fifo, descriptors_get(FIFO_REPLIES));
}

static bool try_to_append(struct fifo *fifo, uint32_t lane)
{
	enum { TRIES = 2000 };
	for (int i = 0; fifo->has_batch && i < TRIES; i++) {
		uint32_t holder = fifo->appender;
		/* Only one flow uses a lane. So if ours is the holder, a handler has jumped out of a send. */
		if (holder == lane + 1 ||
		    (!holder && atomic_compare_exchange_strong(&fifo->appender, &holder, lane + 1)))
			return true;
	}
	return false;
}

static void finish_appending(struct fifo *fifo)
{
	atomic_store_explicit(&fifo->appender, 0, memory_order_release);
}

/* Sends the batch and a piece that is not in it. Only the appender may start a new batch. A flow becomes that only
 * once it has the descriptors' lock: while it waited, each other thread would send its records one by one, and keep it
 * waiting. */
static void send_now(struct fifo *fifo, uint32_t lane, const uint64_t *words, size_t count, bool is_full)
{
	if (!fifo->window.header.owner)
		return;
	long fd = descriptors_lock();
	bool starts_batch = is_full && try_to_append(fifo, lane);
	if (fd == -ESRCH) {
		/* The recording may have ended while we waited for the lock. */
		fifo->window.header.missed_calls += fifo->window.header.owner != 0;
	} else if (send_packet(fifo, fd, fifo_piece(lane, count), words, count, 0)) {
		if (starts_batch)
			fifo->window.end = ALIGN_UP(fifo->window.end, FIFO_BATCH_WORDS);
		if (fifo->sends_until_look < 0)
			look_at_replies(fifo);
	}
	if (starts_batch)
		finish_appending(fifo);
	descriptors_unlock();
}

void fifo_send(struct fifo *fifo, uint32_t lane, const uint64_t *words, size_t count)
{
	if (--fifo->sends_until_look < 0 || !try_to_append(fifo, lane)) {
		send_now(fifo, lane, words, count, false);
		return;
	}
	uint64_t end = atomic_load_explicit(&fifo->window.end, memory_order_relaxed);
	bool has_room = end % FIFO_BATCH_WORDS + 1 + count < FIFO_BATCH_WORDS;
	if (has_room) {
		uint64_t *room = &fifo->window.words[end % FIFO_BATCH_WORDS];
		room[0] = fifo_piece(lane, count);
		memcpy(room + 1, words, count * sizeof *words);
		atomic_store_explicit(&fifo->window.end, end + 1 + count, memory_order_release);
	}
	finish_appending(fifo);
	if (!has_room)
		send_now(fifo, lane, words, count, true);
}
