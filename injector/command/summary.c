#include "injector/command/summary.h"

#include <string.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/base/escape.h"
#include "common/base/files.h"
#include "common/base/macros.h"
#include "common/base/units.h"
#include "injector/command/messages.h"
#include "injector/command/output_file.h"

enum { LISTED_PROCESSES = 5 };

static void print_lost(const char *label, const struct control_totals *totals)
{
	say("%s: %s in %s%s", label, format_bytes((int64_t)totals->lost_bytes).text,
	    format_amount(totals->lost_blocks, "block").text,
	    totals->may_be_suppressed ? ", before the program's own suppressions" : "");
}

static void print_totals(const struct summary *summary, const struct options *options)
{
	const struct control_message *result = &summary->results.items[0];
	const struct control_totals *totals = &result->totals;
	say("%s (%d), %s: %s%s (%s temporary), peak %s, %s not freed", result->program, result->pid,
	    format_duration(totals->elapsed_ms).text, options->sample_bytes ? "an estimated " : "",
	    format_amount(totals->allocations, "allocation").text, format_count((int64_t)totals->temporary).text,
	    format_bytes((int64_t)totals->peak_bytes).text, format_bytes((int64_t)totals->live_bytes).text);
	if (totals->knows_lost && totals->lost_blocks)
		print_lost("lost", totals);
	else if (totals->knows_lost)
		say("no block is lost%s",
		    summary->recording_count > 1 || summary->still_running.count ? " in this process" : "");
}

static void print_children(const struct summary *summary, size_t first)
{
	uint64_t count = summary->recording_count - first;
	if (count == 0)
		return;
	say("%s more%s%s%s", format_count((int64_t)count).text, *summary->children_name ? " in " : "",
	    summary->children_name, count > LISTED_PROCESSES ? "; the largest:" : ":");
	for (size_t i = first; i < MIN(summary->results.count, first + LISTED_PROCESSES); i++) {
		const struct control_message *result = &summary->results.items[i];
		say("  peak %-8s %12s allocations  %s", format_bytes((int64_t)result->totals.peak_bytes).text,
		    format_count((int64_t)result->totals.allocations).text,
		    *summary->children_name ? path_base_name(result->text) : result->program);
	}
	if (summary->lost_in_children.lost_blocks)
		print_lost("lost in those", &summary->lost_in_children);
}

/* Under `make` or a shell, or with a server's workers, a report on the first process alone would miss the point. */
static bool children_matter_more(const struct summary *summary)
{
	const struct control_message *results = summary->results.items;
	uint64_t children_bytes = 0;
	for (size_t i = 1; i < summary->results.count; i++)
		children_bytes += results[i].totals.peak_bytes;
	return summary->lost_in_children.lost_blocks ||
	       (children_bytes && children_bytes > results[0].totals.peak_bytes);
}

static void print_still_running(const struct summary *summary, pid_t collector)
{
	size_t count = summary->still_running.count;
	AUTO(buffer_deinit) struct buffer list = { 0 };
	for (size_t i = 0; i < MIN(count, LISTED_PROCESSES); i++)
		buffer_printf(&list, "%s%s (%d)", i ? ", " : "", summary->still_running.items[i].program,
			      summary->still_running.items[i].pid);
	if (count > LISTED_PROCESSES)
		buffer_printf(&list, " and %zu more", count - LISTED_PROCESSES);
	if (count)
		say("still recorded until they end: %s; to stop that now: kill %d", list.bytes, collector);
}

/* A sibling of this command, spelled so that the user's shell will find it. */
static char *sibling_command(const char *name)
{
	const char *own = program_invocation_name;
	AUTO_FREE char *path = must_format("%.*s%s", (int)(path_base_name(own) - own), own, name);
	return escape_for_shell(access(path, X_OK) == 0 ? path : name);
}

void summary_print(const struct summary *summary, const struct options *options, pid_t collector)
{
	bool has_first = summary_has_first(summary);
	struct stat status;
	if (has_first)
		print_totals(summary, options);
	print_children(summary, has_first);
	print_still_running(summary, collector);
	if (output_is_stream(summary->output_name) || stat(summary->output_name, &status) != 0 || status.st_size == 0 ||
	    (!has_first && summary->recording_count))
		return;
	AUTO_FREE char *file = escape_for_shell(summary->output_name);
	AUTO_FREE char *command = sibling_command(options->raw ? "heaptrack" : "heaptrack-print");
	AUTO_FREE char *children = escape_for_shell(summary->children_name);
	bool needs_children = children_matter_more(summary) || (options->is_group && summary->recording_count > 1);
	if (options->raw)
		say("next: %s --interpret %s%s", command, file, options->rotate_ms ? "/FILE" : "");
	else if (needs_children && !options->rotate_ms)
		say("next: %s %s %s", command, file, children);
	else
		say("next: %s %s", command, file);
}
