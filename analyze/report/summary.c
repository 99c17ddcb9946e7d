#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "analyze/report/closing.h"
#include "analyze/report/sections.h"
#include "common/base/cleanup.h"
#include "common/base/clock_time.h"
#include "common/format/record.h"

enum { COMMAND_BYTES = 100, NOTES_SHOWN = 8, MARKS_SHOWN = 8 };

/* By number, which is the same on x86-64 and AArch64. glibc has such a table only from 2.32 on. */
static const char *const signal_names[] = { NULL,     "HUP",  "INT",    "QUIT", "ILL",   "TRAP", "ABRT", "BUS",
					    "FPE",    "KILL", "USR1",   "SEGV", "USR2",  "PIPE", "ALRM", "TERM",
					    "STKFLT", "CHLD", "CONT",   "STOP", "TSTP",  "TTIN", "TTOU", "URG",
					    "XCPU",   "XFSZ", "VTALRM", "PROF", "WINCH", "POLL", "PWR",  "SYS" };

static void write_ending(const struct screen *screen, const struct input *input)
{
	const char *signal = input->end_code < ARRAY_LENGTH(signal_names) ? signal_names[input->end_code] : NULL;
	if (strcmp(input->end_how, ENDING_EXIT) == 0)
		fprintf(screen->out, ", exited with %" PRIu64, input->end_code);
	else if (strcmp(input->end_how, ENDING_SIGNAL) == 0 && signal)
		screen_print(screen, STYLE_WARNING, ", killed by SIG%s", signal);
	else if (strcmp(input->end_how, ENDING_SIGNAL) == 0)
		screen_print(screen, STYLE_WARNING, ", killed by signal %" PRIu64, input->end_code);
	else if (strcmp(input->end_how, ENDING_EXEC) == 0)
		fputs(", until it ran another program", screen->out);
	else if (strcmp(input->end_how, ENDING_DETACH) == 0)
		fputs(", until heaptrack detached", screen->out);
}

static void write_input(const struct screen *screen, const struct input *input)
{
	AUTO_FREE char *command = must_strndup(*input->command ? input->command : input->path, COMMAND_BYTES);
	screen_quote(screen, STYLE_HEADING, command);
	fputs(strlen(command) == COMMAND_BYTES ? "... (" : " (", screen->out);
	if (screen->profile->is_diff) {
		screen_quote(screen, STYLE_PLAIN, input->path);
		fputs(", ", screen->out);
	} else if (input->pid && input->process_count == 1) {
		fprintf(screen->out, "pid %" PRIu64 ", ", input->pid);
	}
	if (input->process_count > 1)
		fprintf(screen->out, "%s processes, ", format_count((int64_t)input->process_count).text);
	/* Of a rotated run, only the files of the window have been read. */
	bool is_partly_read = input->windowed && input->part;
	fputs(format_duration(is_partly_read ? input->to_ms - input->from_ms : input->duration_ms).text, screen->out);
	if (!is_partly_read && (input->process_count == 1 || !input->part))
		write_ending(screen, input);
	putc(')', screen->out);
	if (input->is_moment && !screen_shows_clock(screen))
		screen_print(screen, STYLE_HEADING, " at %s", format_duration(input->to_ms).text);
	else if (input->windowed && !screen_shows_clock(screen))
		screen_print(screen, STYLE_HEADING, " from %s to %s", format_duration(input->from_ms).text,
			     format_duration(input->to_ms).text);
	putc('\n', screen->out);
}

static void write_clock_times(const struct screen *screen, const struct input *run)
{
	uint64_t from_ms = run->started_unix_ms + run->from_ms, to_ms = run->started_unix_ms + run->to_ms;
	bool one_day =
		strcmp(format_clock_time_as("%F %Z", from_ms).text, format_clock_time_as("%F %Z", to_ms).text) == 0;
	if (run->is_moment)
		fprintf(screen->out, "live at %s; calls, peak and growth since %s\n", format_clock_time(to_ms).text,
			format_clock_time_as(one_day ? "%T" : "%F %T %Z", from_ms).text);
	else
		fprintf(screen->out, "from %s to %s\n",
			format_clock_time_as(one_day ? "%F %T" : "%F %T %Z", from_ms).text,
			format_clock_time_as(one_day ? "%T %Z" : "%F %T %Z", to_ms).text);
}

static void write_side(const struct screen *screen, const char *label, bool baseline)
{
	const struct input *last = NULL;
	size_t runs = 0, recordings = 0;
	for (size_t i = 0; i < screen->profile->runs.count; i++) {
		if (screen->profile->runs.items[i].baseline == baseline) {
			last = &screen->profile->runs.items[i];
			runs++;
			recordings += last->process_count;
		}
	}
	fputs(label, screen->out);
	if (runs == 1)
		write_input(screen, last);
	else if (runs == recordings)
		screen_print(screen, STYLE_HEADING, "%zu recordings; peaks are the sum of each one's own\n",
			     recordings);
	else
		screen_print(screen, STYLE_HEADING, "%zu recordings of %zu runs; peaks are the sum of each run's own\n",
			     recordings, runs);
	if (runs == 1 && last->started_unix_ms && !screen->profile->is_diff)
		write_clock_times(screen, last);
}

static void write_notes(const struct screen *screen, bool warnings)
{
	size_t count = 0;
	for (size_t i = 0; i < screen->profile->notes.count; i++) {
		const struct note *note = &screen->profile->notes.items[i];
		if (note->warning == warnings && count++ < NOTES_SHOWN)
			screen_paragraph(screen, STYLE_WARNING, warnings ? "Warning:" : "Note:", note->text);
	}
	if (count > NOTES_SHOWN)
		fprintf(screen->out, "%zu more %s are in --json.\n", count - NOTES_SHOWN,
			warnings ? "warnings" : "notes");
}

static void write_lost(const struct screen *screen)
{
	const int64_t *totals = screen->profile->totals.of;
	fprintf(screen->out, "lost: %s in %s blocks (%s directly, %s indirectly); still held: %s\n",
		screen_cost(screen, COST_LOST, totals[COST_LOST]).text,
		screen_cost(screen, COST_LOST_BLOCKS, totals[COST_LOST_BLOCKS]).text,
		screen_cost(screen, COST_LOST, totals[COST_LOST] - totals[COST_LOST_INDIRECTLY]).text,
		screen_cost(screen, COST_LOST, totals[COST_LOST_INDIRECTLY]).text,
		screen_cost(screen, COST_LOST, totals[COST_LEAKED] - totals[COST_LOST]).text);
}

static void write_window(const struct screen *screen)
{
	const struct profile *profile = screen->profile;
	int64_t kept = profile->totals.of[COST_KEPT], maybe_kept = 0;
	bool starts_late = false;
	for (size_t i = 0; i < profile->inputs.count; i++) {
		const struct input *input = &profile->inputs.items[i];
		maybe_kept += input->maybe_kept_bytes;
		starts_late |= input->starts_late;
	}
	if (!starts_late || (maybe_kept && profile->is_diff))
		return;
	fprintf(screen->out, "kept by the window: %s", screen_cost(screen, COST_KEPT, kept).text);
	if (maybe_kept)
		fprintf(screen->out, " to %s", format_bytes(kept + maybe_kept).text);
	fprintf(screen->out, "; rise above its start: %s\n",
		screen_cost(screen, COST_RISE, profile->totals.of[COST_RISE]).text);
}

static void write_marks(const struct screen *screen)
{
	const struct timeline *timeline = &screen->profile->timeline;
	for (size_t i = 0; i < MIN(timeline->marks.count, MARKS_SHOWN); i++) {
		fputs(i ? ", " : "marks: ", screen->out);
		screen_quote(screen, STYLE_PLAIN, timeline->marks.items[i].name);
		fprintf(screen->out, " at %s", screen_moment(screen, timeline->marks.items[i].ms).text);
	}
	size_t others = timeline->marks.count - MIN(timeline->marks.count, MARKS_SHOWN) + timeline->unlisted_marks;
	if (timeline->marks.count && others)
		fprintf(screen->out, " and %zu more", others);
	if (timeline->marks.count)
		putc('\n', screen->out);
}

static void write_filter(const struct screen *screen)
{
	const int64_t *totals = screen->profile->totals.of;
	fputs("\nOnly stacks through \"", screen->out);
	screen_quote(screen, STYLE_PLAIN, screen->options->filter_function);
	fprintf(screen->out, "\" follow: %s calls, %s of the peak, %s leaked.\n",
		screen_cost(screen, COST_ALLOCATIONS, totals[COST_ALLOCATIONS]).text,
		screen_cost(screen, COST_PEAK, totals[COST_PEAK]).text,
		screen_cost(screen, COST_LEAKED, totals[COST_LEAKED]).text);
}

void summary_write(const struct screen *screen)
{
	const struct profile *profile = screen->profile;
	write_side(screen, profile->is_diff ? "Changes in " : "", false);
	if (profile->is_diff)
		write_side(screen, "   against ", true);
	write_notes(screen, true);
	write_notes(screen, false);
	putc('\n', screen->out);
	closing_write(screen->out, profile);
	if (profile_is_scanned(profile))
		write_lost(screen);
	write_window(screen);
	write_marks(screen);
	if (screen->options->filter_function)
		write_filter(screen);
}
