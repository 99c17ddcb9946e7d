#include "collector/server/subject_outcome.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/wait.h>

void subject_report(struct subject *subject, enum control_kind kind, const char *format, ...)
{
	char text[sizeof(struct error)];
	va_list args;
	va_start(args, format);
	vsnprintf(text, sizeof text, format, args);
	va_end(args);
	subject->failed |= kind == CONTROL_FAILURE;
	ledger_say(&subject->ledger, "#missing ", text);
	control_send_text(CONTROL_FD, kind, "%s (%d): %s", subject->program, subject->pid, text);
}

bool subject_ran_another_program(const struct subject *subject)
{
	return subject->end == SUBJECT_REPLACED || subject->exec_path;
}

/* The process was welcomed, but no thread of it has taken a lane. A child may have been killed at that moment. */
static bool never_began(const struct subject *subject)
{
	bool was_killed = subject->wait_status != SUBJECT_STATUS_UNKNOWN && WIFSIGNALED(subject->wait_status);
	return !subject->file.header->lane_count && subject->end != SUBJECT_DETACHED &&
	       (subject->is_first || !was_killed);
}

void subject_report_gaps(struct subject *subject)
{
	const struct wire_header *header = subject->file.header;
	uint32_t cause = header->stop_cause;
	uint64_t missed_calls = header->missed_calls;
	if (subject->merge.malformed)
		subject_report(subject, CONTROL_FAILURE,
			       "recording stopped early: the program wrote over heaptrack's buffers");
	else if (cause == WIRE_STOP_STALLED)
		subject_report(subject, CONTROL_FAILURE,
			       "recording stopped early: the collector made no progress for %d seconds",
			       WIRE_STALL_SECONDS);
	else if (cause == WIRE_STOP_LIMIT)
		subject_report(subject, CONTROL_FAILURE,
			       "recording stopped early: the program has too many threads or libraries");
	else if (cause == WIRE_STOP_SANDBOX)
		subject_report(
			subject, CONTROL_FAILURE,
			"recording stopped early: the program's seccomp filter forbids calls that heaptrack needs; "
			"turn its sandbox off");
	else if (cause == WIRE_STOP_LOCKED_MEMORY)
		subject_report(
			subject, CONTROL_FAILURE,
			"recording stopped early: the program's mlockall needed the room of heaptrack's buffers; "
			"raise ulimit -l by 16 MB");
	else if (cause != WIRE_RUNNING)
		subject_report(subject, CONTROL_FAILURE,
			       "recording stopped early: the library could not map memory (see ulimit -v)");
	else if (never_began(subject))
		subject_report(subject, subject->is_first ? CONTROL_FAILURE : CONTROL_WARNING,
			       "nothing is recorded: it did not get heaptrack's buffers (see ulimit -v and -n)");
	if (missed_calls)
		subject_report(subject, CONTROL_WARNING,
			       "up to %" PRIu64
			       " calls are not recorded: a signal handler or a child of vfork came between",
			       missed_calls);
	if (subject->ledger.unseen_frees)
		subject_report(
			subject, CONTROL_WARNING,
			"%" PRIu64
			" blocks were freed by a way that heaptrack does not see, and more may wrongly count as leaked",
			subject->ledger.unseen_frees);
}

void subject_report_lost_child(const struct subject *subject)
{
	if (subject->end == SUBJECT_DIED && subject->exec_path && !subject->is_first && !subject->exec_is_explained)
		control_send_text(CONTROL_FD, CONTROL_WARNING,
				  "%s is not recorded: it may be setuid, or have ended before it began",
				  subject->exec_path);
}

void subject_add_end(struct subject *subject)
{
	const char *how = "#end gone";
	uint64_t code = 0;
	int status = subject->wait_status;
	if (status == SUBJECT_STATUS_UNKNOWN && subject->exit_status != SUBJECT_STATUS_UNKNOWN)
		status = W_EXITCODE(subject->exit_status, 0);
	if (subject->failed) {
		how = "#end failed";
	} else if (subject_ran_another_program(subject)) {
		how = "#end exec";
	} else if (subject->end == SUBJECT_DETACHED) {
		how = "#end detach";
	} else if (status != SUBJECT_STATUS_UNKNOWN) {
		how = WIFSIGNALED(status) ? "#end signal" : "#end exit";
		code = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status);
	}
	if (subject->end == SUBJECT_DIED && subject->exec_path && subject->is_first)
		subject_report(subject, CONTROL_FAILURE,
			       "it went on to run %s, which could not be recorded; it may be static, setuid or 32-bit",
			       subject->exec_path);
	chunk_builder_add_numbers(&subject->ledger.chunks, how, &code, 1);
}
