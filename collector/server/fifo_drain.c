#include "collector/server/fifo_drain.h"

#include <sys/epoll.h>
#include <sys/wait.h>

#include "collector/server/client.h"
#include "common/base/cleanup.h"

static void explain(struct recording *recording, enum fifo_reason reason)
{
	static const char *const causes[] = {
		[FIFO_NO_SOCKET] = "it may not open a socket to the collector",
		[FIFO_NO_ROOM] = "shared buffers would take too much of its ulimit -v or -l",
		[FIFO_NO_SHARED_FILE] = "ulimit -f or a sandbox rules shared buffers out",
		[FIFO_MLOCKALL] = "its mlockall needed the room of the shared buffers",
	};
	recording->has_explained_fifo = true;
	if (reason >= ARRAY_LENGTH(causes) || !causes[reason])
		return;
	AUTO_FREE char *note = must_format("recording through a FIFO, which is slower, because %s", causes[reason]);
	ledger_say(&recording->ledger, TAG_NOTE, note);
	client_say(CONTROL_WARNING, "%s: %s", recording->program, note);
}

size_t fifo_drain_round(struct recording *recording)
{
	struct fifo_reader *fifo = recording->fifo;
	if (!fifo)
		return merge_round(&recording->merge);
	if (!recording->has_explained_fifo)
		explain(recording, fifo->reason);
	bool has_more = fifo_reader_pump(fifo, &recording->file);
	size_t taken_bytes = merge_round(&recording->merge);
	if (!recording->merge.has_backlog)
		fifo_reader_answer(fifo);
	if (taken_bytes)
		fifo_reader_return_samples(fifo, &recording->file);
	if (!fifo->has_no_writer)
		recording->fifo_open_ms = recording_elapsed_ms(recording);
	recording->merge.has_backlog |= has_more;
	recording->merge.malformed |= fifo->malformed;
	return taken_bytes;
}

void fifo_drain_await(struct recording *recording)
{
	const struct fifo_reader *fifo = recording->fifo;
	if (fifo && !fifo->has_no_writer)
		epoll_ctl(recording->run->poll_fd, EPOLL_CTL_MOD, fifo->fds[FIFO_EVENTS],
			  &(struct epoll_event){ EPOLLIN | EPOLLONESHOT, .data.fd = fifo->fds[FIFO_EVENTS] });
}

void fifo_drain_finish(struct recording *recording)
{
	/* A process that runs on never stops sending. Two reads take all that the FIFO and the window can hold. */
	enum { LAST_READS = 3, LONG_CLOSED_MS = 1000 };
	struct fifo_reader *fifo = recording->fifo;
	if (!fifo)
		return;
	bool was_long_closed =
		fifo->has_no_writer && recording_elapsed_ms(recording) - recording->fifo_open_ms > LONG_CLOSED_MS;
	for (uint32_t reads = fifo->reads; fifo->reads - reads < LAST_READS && !recording->merge.malformed;)
		fifo_drain_round(recording);
	fifo_reader_close(fifo);
	if (recording->run->settings.wire_flags & WIRE_FIND_LEAKS)
		recording_report(recording, CONTROL_WARNING, "lost blocks are unknown: the search needs shared memory");
	/* Through the window, the process would have said so itself. */
	int status = recording->wait_status;
	bool exited_unheard = recording->end == RECORDING_DIED && !recording->has_called_exit &&
			      status != STATUS_UNKNOWN && WIFEXITED(status);
	if (!fifo->sees_window && (was_long_closed || exited_unheard) && !recording->exec_path &&
	    !recording->file.header->stop_cause)
		recording_report(recording, CONTROL_WARNING,
				 "its FIFO fell silent before it ended, so later calls may be missing");
}
