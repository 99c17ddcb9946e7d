#include "analyze/load/runs.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "analyze/load/loader.h"
#include "analyze/load/run_loader.h"
#include "analyze/load/run_plan.h"
#include "common/base/cleanup.h"
#include "common/base/clock_time.h"

enum { DAY_MS = 24 * 60 * 60 * 1000, LEAD_UP_MS = 60 * 1000 };

struct runs {
	struct run_clock *clocks;
	size_t count;
	const struct load_options *options;
};

static void runs_deinit(struct runs *runs)
{
	for (size_t i = 0; i < runs->count; i++)
		run_clock_deinit(&runs->clocks[i]);
	free(runs->clocks);
}

struct span {
	uint64_t first_unix_ms, last_unix_ms;
};

static struct span span_of(struct runs *runs)
{
	struct span span = { UINT64_MAX, 0 };
	for (size_t i = 0; i < runs->count; i++) {
		if (!runs->clocks[i].first_unix_ms)
			continue;
		span.first_unix_ms = MIN(span.first_unix_ms, runs->clocks[i].first_unix_ms);
		span.last_unix_ms =
			MAX(span.last_unix_ms, run_clock_last_unix_ms(&runs->clocks[i], runs->options->no_index));
	}
	return span;
}

/* With fractions, since a second that is cut off may lie outside. */
static struct figure format_exactly(uint64_t unix_ms)
{
	char format[sizeof "%F %T.000 %Z"];
	snprintf(format, sizeof format, "%%F %%T.%03u %%Z", (unsigned)(unix_ms % 1000));
	return format_clock_time_as(format, unix_ms);
}

static bool fail_outside(struct runs *runs, const char *what, struct error *err)
{
	struct span span = span_of(runs);
	if (!span.last_unix_ms)
		return fail(err, "%s", what);
	return fail(err, "%s; the first begins at %s, and the last ends at %s", what,
		    format_exactly(span.first_unix_ms).text, format_exactly(span.last_unix_ms).text);
}

/* For an end of a window that lies outside the recordings, as in --from 02:00 --to 04:00 of one that covers 03:00. */
static size_t find_nearest(const struct clock_time *time, struct span span, uint64_t *nearest)
{
	uint64_t found[3], before_ms = span.first_unix_ms - MIN(span.first_unix_ms, (uint64_t)DAY_MS),
			   least = UINT64_MAX;
	size_t count = clock_time_find(time, before_ms, span.last_unix_ms + DAY_MS, found, ARRAY_LENGTH(found));
	for (size_t i = 0; i < count; i++) {
		uint64_t distance =
			found[i] < span.first_unix_ms ? span.first_unix_ms - found[i] : found[i] - span.last_unix_ms;
		if (distance < least) {
			least = distance;
			*nearest = found[i];
		}
	}
	return MIN(count, (size_t)1);
}

/* Sets the moment's `ms` to the time of day that it means. With `after_ms`, that is the first one after then. */
static bool resolve(struct runs *runs, struct moment *moment, uint64_t after_ms, struct error *err)
{
	if (moment->type != MOMENT_CLOCK)
		return true;
	struct clock_time parsed, *time = &parsed;
	if (clock_time_parse(moment->mark, time, err) != CLOCK_VALID)
		return false;
	uint64_t found[2];
	size_t count = time->year ? clock_time_find(time, 0, TIME_LIMIT_MS, found, ARRAY_LENGTH(found)) : 0;
	if (time->year && !count)
		return fail(err,
			    "there is no \"%s\": the clocks were put forward then, or the weekday or zone does not fit",
			    moment->mark);
	if (!time->year && after_ms)
		count = clock_time_find(time, after_ms + 1, after_ms + UINT64_C(366) * DAY_MS, found, 1);
	if (count != 1) {
		struct span span = span_of(runs);
		count = clock_time_find(time, span.first_unix_ms, span.last_unix_ms, found, ARRAY_LENGTH(found))
				?: find_nearest(time, span, found);
	}
	if (count > 1)
		return fail(
			err,
			"\"%s\" is ambiguous: the recordings hold it more than once, first at \"%s\" and then at \"%s\"; write it in full, like these",
			moment->mark, format_clock_time(found[0]).text, format_clock_time(found[1]).text);
	AUTO_FREE char *what = must_format("\"%s\" is outside the recordings", moment->mark);
	moment->ms = count ? found[0] : 0;
	return count || fail_outside(runs, what, err);
}

static bool is_empty_member(const struct run_file *file)
{
	struct stat status;
	return file->is_in_folder && stat(file->path, &status) == 0 && !status.st_size;
}

static bool look_for_mark(const struct record *record, void *context)
{
	struct moment *moment = context;
	struct cursor name = record->tag == TAG_MARK ? record_text(record) : cursor_over("", 0);
	if (cursor_skip(&name, moment->mark) && !cursor_left(&name))
		moment->type = MOMENT_MARK;
	return moment->type == MOMENT_CLOCK;
}

/* A mark may have a name such as "3/4" or "12:30". Parts are not searched, since there may be thousands. */
static void prefer_mark(const struct runs *runs, struct moment *moment)
{
	for (size_t i = 0; i < runs->count; i++) {
		const struct run_files *run = &runs->clocks[i].run;
		for (size_t file = 0; moment->type == MOMENT_CLOCK && file < run->count; file++)
			if (!run->items[file].part)
				file_scan(run->items[file].path, runs->options->no_index, look_for_mark, moment);
	}
}

static bool resolve_window(struct runs *runs, struct load_options *options, struct error *err)
{
	prefer_mark(runs, &options->from);
	prefer_mark(runs, &options->to);
	if (options->from.type != MOMENT_CLOCK && options->to.type != MOMENT_CLOCK)
		return true;
	for (size_t i = 0; i < runs->count; i++) {
		const struct run_file *file = runs->clocks[i].run.items;
		if (!runs->clocks[i].first_unix_ms && !is_empty_member(file))
			return strcmp(file->path, "-") != 0 && access(file->path, R_OK) != 0
				       ? fail_errno(err, "cannot open %s", file->path)
				       : fail(err,
					      "%s does not tell the time of day, as neither a pipe nor a file of KDE's does; give a time since its start, such as 1m30s",
					      strcmp(file->path, "-") == 0 ? "standard input" : file->path);
	}
	uint64_t from_ms = 0;
	if (!resolve(runs, &options->from, 0, err))
		return false;
	if (options->from.type == MOMENT_CLOCK)
		from_ms = options->from.ms;
	if (!resolve(runs, &options->to, from_ms, err))
		return false;
	return options->to.type != MOMENT_CLOCK || options->to.ms > from_ms ||
	       fail(err, "--to must be later than --from");
}

static struct moment on_clock(const struct run_clock *clock, struct moment moment)
{
	if (moment.type != MOMENT_CLOCK)
		return moment;
	return (struct moment){ .type = MOMENT_TIME, .ms = run_clock_from_unix_ms(clock, moment.ms) };
}

static bool load_run(struct profile *profile, struct run_clock *clock, struct load_options options, struct error *err)
{
	struct run_file *file = clock->run.items;
	/* A process that has only just started has written nothing yet, which must not hide its siblings. */
	if (clock->run.count == 1 && is_empty_member(file)) {
		profile_add_note(profile, true, "%s is empty, and was left out.", file->path);
		return true;
	}
	if (options.to.type == MOMENT_CLOCK && options.to.ms < clock->first_unix_ms)
		return true;
	options.window_may_miss |= options.from.type == MOMENT_CLOCK || options.to.type == MOMENT_CLOCK;
	options.from = on_clock(clock, options.from);
	options.to = on_clock(clock, options.to);
	/* Following the totals of every process through a long part would take most of the time. */
	if (options.is_moment && options.to.type == MOMENT_TIME && file->part && options.to.ms > LEAD_UP_MS)
		options.from = (struct moment){ .type = MOMENT_TIME, .ms = options.to.ms - LEAD_UP_MS };
	if (clock->run.count > 1)
		return run_load(profile, clock, &options, err);
	return !run_file_is_chosen(file, &options) || profile_load(profile, file->path, &options, err);
}

static bool has_chosen_process(const struct run_list *list, const struct load_options *options)
{
	for (size_t run = 0; run < list->runs.count; run++)
		for (size_t i = 0; i < list->runs.items[run].count;
		     i = run_files_end_of_recording(&list->runs.items[run], i))
			if (run_file_is_chosen(&list->runs.items[run].items[i], options))
				return true;
	return false;
}

static bool fail_nothing(struct runs *runs, const struct run_list *list, struct error *err)
{
	const struct load_options *options = runs->options;
	if (!has_chosen_process(list, options))
		return fail(
			err,
			"no recording is of that %s; a report with --split-by process lists them, and --children adds a file's children",
			options->pid ? "process" : "program");
	if (options->is_moment)
		return fail_outside(runs, "none of the recordings holds the time or mark of --at", err);
	if (options->from.type)
		return fail_outside(runs,
				    options->to.type == MOMENT_CLOCK
					    ? "none of the recordings lies between --from and --to"
					    : "none of the recordings reaches the time or mark of --from",
				    err);
	if (options->to.type)
		return fail_outside(runs, "none of the recordings had begun by the time of --to", err);
	const struct run_file *file = list->files.items;
	const char *slash = strrchr(file->path, '/');
	return fail(err, "%.*s holds no recordings", slash ? (int)(slash - file->path) : 0, file->path);
}

bool runs_load(struct profile *profile, struct run_list *list, const struct load_options *given, struct error *err)
{
	struct load_options options = *given;
	AUTO(runs_deinit)
	struct runs runs = { must_calloc(list->runs.count, sizeof *runs.clocks), list->runs.count, &options };
	for (size_t i = 0; i < runs.count; i++)
		run_clock_init(&runs.clocks[i], list->runs.items[i]);
	if (!resolve_window(&runs, &options, err))
		return false;
	options.window_may_miss = list->files.count > 1 || list->files.items[0].is_in_folder;
	for (size_t i = 0; i < runs.count; i++)
		if (!load_run(profile, &runs.clocks[i], options, err))
			return false;
	if (list->repeated_count)
		profile_add_note(profile, false, "%s of another %s left out, so that nothing counts twice.",
				 list->repeated_count == 1 ? "A file that is a copy" : "Files that are copies",
				 list->repeated_count == 1 ? "is" : "are");
	for (size_t i = 0; i < profile->inputs.count; i++)
		if (!profile->inputs.items[i].outside_window)
			return true;
	return fail_nothing(&runs, list, err);
}
