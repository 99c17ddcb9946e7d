#include "collector/server/recording_search.h"

#include <sys/wait.h>

#include "collector/server/client.h"
#include "collector/server/outcome.h"
#include "common/base/cleanup.h"
#include "common/base/units.h"
#include "common/process/live_thread.h"
#include "common/process/pid_namespace.h"

/* A process that allocates for longer than this after a search has survived its signal. */
enum { SIGNAL_GRACE_MS = 500 };

bool recording_search_is_wanted(const struct recording *recording)
{
	return (recording->run->settings.wire_flags & WIRE_FIND_LEAKS) && !recording->fifo &&
	       !leak_search_is_over(&recording->leaks, recording->file.header);
}

bool recording_search_is_awaited(const struct recording *recording)
{
	return recording->leaks.is_asked_for || leak_search_is_awaited(recording->file.header);
}

bool recording_search_wants_graph(const struct recording *recording)
{
	return recording->is_first && *recording->run->settings.graph_path;
}

static void warn_about_search(struct ledger *ledger, const char *text)
{
	recording_report(CONTAINER_OF(ledger, struct recording, ledger), CONTROL_WARNING, "%s", text);
}

/* The errors for a process that is gone are worded for someone who has just typed its id. */
static void report_failed_search(struct recording *recording, const struct error *err)
{
	recording_report(recording, CONTROL_WARNING, "lost blocks are unknown: %s",
			 process_is_live(recording->proc_pid) ? err->text : "the process ended before the search did");
}

bool recording_search_run(struct recording *recording)
{
	struct error err;
	struct leak_search_request request = { recording->pid,         &recording->merge,
					       recording->is_attached, recording_search_wants_graph(recording),
					       warn_about_search,      *recording->run->settings.hooks != '\0' };
	bool process_waits = leak_search_is_awaited(recording->file.header);
	if (process_waits && recording->is_first && !recording->is_attached)
		client_send_if_room(&(struct control_message){ .type = CONTROL_SEARCHING });
	if (recording_needs_file(recording)) {
		if (!thread_pool_begin_blocking(&recording->run->drain_pool))
			return false;
		if (!proc_is_ours(&err))
			recording_report(recording, CONTROL_WARNING, "lost blocks are unknown: %s", err.text);
		else if (!leak_search_run(&recording->leaks, &request, &err))
			report_failed_search(recording, &err);
		thread_pool_end_blocking(&recording->run->drain_pool);
	}
	recording->leaks.tried = true;
	recording->leaks.tried_ms = recording_elapsed_ms(recording);
	if (process_waits || recording->end == RECORDING_DETACHED)
		leak_search_release(recording->file.header);
	if (atomic_exchange(&recording->leaks.is_asked_for, false))
		client_send_if_room(&(struct control_message){ .type = CONTROL_SEARCHED });
	return true;
}

static void explain_unseen_end(struct recording *recording)
{
	bool is_known = recording->wait_status != STATUS_UNKNOWN;
	if (is_known && WIFEXITED(recording->wait_status)) {
		recording_report(recording, CONTROL_WARNING,
				 "lost blocks are unknown: the process exited by a way that heaptrack does not see; "
				 "attach, and detach before the end");
		return;
	}
	recording_report(
		recording, CONTROL_WARNING,
		"lost blocks are unknown: the process %s without calling exit, as when a signal kills it. "
		"Ctrl-C, a crash or a signal sent to the program itself leaves no time to search; %s",
		is_known ? "ended" : "seems to have ended",
		recording->is_first && !recording->is_attached && !recording->run->settings.in_place
			? "send the signal to heaptrack's process alone, which searches first unless the program "
			  "handles or blocks it, or else attach and detach before the end"
			: "detach before the end instead");
}

static bool has_survived_signal(const struct recording *recording)
{
	bool has_exited = recording->wait_status != STATUS_UNKNOWN && WIFEXITED(recording->wait_status);
	return has_exited || recording->last_event_ms > recording->leaks.tried_ms + SIGNAL_GRACE_MS;
}

static void note_later_growth(struct recording *recording)
{
	const struct leak_search *search = &recording->leaks;
	struct ledger *ledger = &recording->ledger;
	if (ledger->live_bytes <= search->live_bytes && ledger->blocks.count <= search->live_blocks)
		return;
	AUTO_FREE char *note = must_format(
		"Lost blocks are as of a search before a signal, when %s was live in %s. Later blocks count as held.",
		format_bytes((int64_t)search->live_bytes).text, format_amount(search->live_blocks, "block").text);
	ledger_say(ledger, TAG_NOTE, note);
}

void recording_search_report_miss(struct recording *recording)
{
	if (!recording_search_is_wanted(recording) || !recording_needs_file(recording) ||
	    recording->end != RECORDING_DIED || outcome_is_exec(recording))
		return;
	if (!recording->leaks.tried)
		explain_unseen_end(recording);
	else if (recording->leaks.done && has_survived_signal(recording))
		recording_report(recording, CONTROL_WARNING,
				 "lost blocks are as of %s, when a signal was expected to end the process; it ran on",
				 format_duration(recording->leaks.tried_ms).text);
	else if (recording->leaks.done)
		note_later_growth(recording);
}

void recording_search_finish(struct recording *recording)
{
	struct error err;
	if (recording_search_wants_graph(recording) && !outcome_is_exec(recording) &&
	    !leak_search_save_graph(&recording->leaks, &recording->ledger, recording->run->settings.graph_path, &err))
		client_say(CONTROL_FAILURE, "%s", err.text);
	leak_search_deinit(&recording->leaks);
}
