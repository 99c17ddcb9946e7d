#include "collector/server/outcome.h"

#include <inttypes.h>
#include <sys/wait.h>

#include "collector/server/client.h"
#include "common/base/units.h"

bool outcome_is_exec(const struct recording *recording)
{
	return recording->end == RECORDING_REPLACED || recording->exec_path;
}

/* The process was welcomed, but no thread of it has taken a lane. A child may have been killed at that moment. */
static bool never_began(const struct recording *recording)
{
	bool was_killed = recording->wait_status != STATUS_UNKNOWN && WIFSIGNALED(recording->wait_status);
	const struct wire_header *header = recording->file.header;
	return !header->lane_count && !header->private_bytes && recording->end != RECORDING_DETACHED &&
	       (recording->is_first || !was_killed);
}

/* Why the recording stopped before the program did, or NULL. */
static const char *early_stop_cause(const struct recording *recording)
{
	_Static_assert(WIRE_STALL_SECONDS == 5, "a message below has this number");
	if (recording->merge.malformed)
		return "the program wrote over heaptrack's buffers";
	switch (atomic_load(&recording->file.header->stop_cause)) {
	case WIRE_RUNNING:
		return NULL;
	case WIRE_STOP_STALLED:
		return "the collector made no progress for 5 seconds";
	case WIRE_STOP_LIMIT:
		return "the program has too many threads or libraries";
	case WIRE_STOP_SANDBOX:
		return "the program's seccomp filter forbids calls that heaptrack needs; turn its sandbox off";
	case WIRE_STOP_LOCKED_MEMORY:
		return "the program's mlockall needed the room of heaptrack's buffers; raise ulimit -l by 16 MB";
	case WIRE_STOP_FIFO_LOST:
		return "the program closed heaptrack's FIFO, and could not open it again; use --transport=shared";
	case WIRE_STOP_CHILD_KILLED:
		return "a child of vfork was killed while it was inside heaptrack's library";
	default:
		return "the library could not map memory (see ulimit -v)";
	}
}

static const char *fifo_remark(const struct recording *recording)
{
	return recording->fifo ? "; after a change of user or root folder, the FIFO is out of reach too" : "";
}

void outcome_report_gaps(struct recording *recording)
{
	const char *cause = early_stop_cause(recording);
	uint64_t missed_calls = recording->file.header->missed_calls;
	/* For the first process this is a failure, which is reported with its ending. */
	if (recording->end == RECORDING_DIED && recording->exec_path && !recording->is_first &&
	    !recording->exec_is_explained)
		client_say(CONTROL_WARNING, "%s is not recorded: it may be setuid, or have ended before it began%s",
			   recording->exec_path, fifo_remark(recording));
	if (cause)
		recording_report(recording, CONTROL_FAILURE, "recording stopped early: %s", cause);
	else if (never_began(recording))
		recording_report(recording, recording->is_first ? CONTROL_FAILURE : CONTROL_WARNING,
				 "nothing is recorded: it did not get heaptrack's buffers (see ulimit -v and -n)");
	if (missed_calls)
		recording_report(
			recording, CONTROL_WARNING,
			"up to %" PRIu64
			" calls are not recorded: a signal handler, a coroutine or a child of vfork came between",
			missed_calls);
	/* Both causes give the same records: two allocations at one address, and no free between them. */
	if (recording->ledger.unseen_frees)
		recording_report(
			recording, CONTROL_WARNING,
			"%s %s allocated again while live: either freed by a way that heaptrack does not see, and more "
			"may wrongly count as leaked, or counted twice because a signal handler allocated while one "
			"allocation function called another",
			format_amount(recording->ledger.unseen_frees, "block").text,
			recording->ledger.unseen_frees == 1 ? "was" : "were");
}

void outcome_add_ending(struct recording *recording)
{
	const char *how = ENDING_GONE;
	uint64_t code = 0;
	int status = recording->wait_status;
	if (status == STATUS_UNKNOWN && recording->exit_status != STATUS_UNKNOWN)
		status = W_EXITCODE(recording->exit_status, 0);
	if (recording->failed) {
		how = ENDING_FAILED;
	} else if (outcome_is_exec(recording)) {
		how = ENDING_EXEC;
	} else if (recording->end == RECORDING_DETACHED) {
		how = ENDING_DETACH;
	} else if (status != STATUS_UNKNOWN) {
		how = WIFSIGNALED(status) ? ENDING_SIGNAL : ENDING_EXIT;
		code = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status);
	}
	if (recording->end == RECORDING_DIED && recording->exec_path && recording->is_first)
		recording_report(
			recording, CONTROL_FAILURE,
			"it went on to run %s, which could not be recorded; it may be static, setuid or 32-bit%s",
			recording->exec_path, fifo_remark(recording));
	chunk_builder_add_ending(&recording->ledger.chunks, how, code);
}
