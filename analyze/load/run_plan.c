#include "analyze/load/run_plan.h"

#include <string.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"

/* By how much the time in a file's name and the run's clock may differ, and processes that rotate together. */
enum { NAME_SLACK_MS = 1000 };

/* Less than this may be a first chunk that is being written. */
enum { SHORTEST_FILE_BYTES = 64 * 1024 };

/* A use of one of the window's marks. It lies between two timestamps. */
struct mark_use {
	size_t file;
	uint64_t after_ms, before_ms;
	bool is_from, is_to;
};

struct planner {
	struct run_plan *plan;
	struct run_clock *clock;
	const struct load_options *options;
	struct profile *profile;
	struct run_file *files;
	/* The window of the processes that lack its marks. Its start is that of the files to read. */
	struct moment from, to;
	uint64_t from_unix_ms, to_unix_ms, ended_before;
	ARRAY(struct mark_use) marks; /* In the order of the files. */
	size_t scanned_file, timed_marks;
	uint64_t scanned_ms;
};

void run_plan_deinit(struct run_plan *plan)
{
	free(plan->members.items);
}

bool run_file_is_chosen(struct run_file *file, const struct load_options *options)
{
	const struct file_head *head = options->pid || options->program ? run_file_head(file) : NULL;
	return (!options->pid || (head && head->pid == options->pid)) &&
	       (!options->program || (head && strcmp(head->program, options->program) == 0));
}

static uint64_t offset_of(const struct planner *planner, struct run_file *file)
{
	return run_file_head(file) ? run_clock_offset_ms(planner->clock, file->head) : UINT64_MAX;
}

static bool names(const struct moment *moment, struct cursor name)
{
	return moment->type == MOMENT_MARK && cursor_skip(&name, moment->mark) && !cursor_left(&name);
}

static bool take_mark(const struct record *record, void *context)
{
	struct planner *planner = context;
	if (record->tag == TAG_TIME && record->numbers[0] <= TIME_LIMIT_MS) {
		planner->scanned_ms = offset_of(planner, &planner->files[planner->scanned_file]) + record->numbers[0];
		while (planner->timed_marks < planner->marks.count)
			planner->marks.items[planner->timed_marks++].before_ms = planner->scanned_ms;
	} else if (record->tag == TAG_MARK) {
		struct mark_use use = { planner->scanned_file, planner->scanned_ms, planner->scanned_ms,
					names(&planner->options->from, record_text(record)),
					names(&planner->options->to, record_text(record)) };
		if (use.is_from || use.is_to)
			*ARRAY_APPEND(&planner->marks) = use;
	}
	return true;
}

/* The first use of the window's start among the files from `first` to `end`, and the first of its end after that. */
struct own_marks {
	const struct mark_use *from, *to;
};

static struct own_marks find_own_marks(const struct planner *planner, size_t first, size_t end)
{
	struct own_marks own = { 0 };
	size_t start = ARRAY_PARTITION_POINT(&planner->marks, item->file < first);
	size_t stop = ARRAY_PARTITION_POINT(&planner->marks, item->file < end);
	for (size_t i = start; i < stop && !own.from; i++)
		own.from = planner->marks.items[i].is_from ? &planner->marks.items[i] : NULL;
	for (size_t i = start; i < stop && !own.to; i++) {
		const struct mark_use *use = &planner->marks.items[i];
		if (use->is_to && (own.from ? use > own.from : use->after_ms >= planner->from.ms))
			own.to = use;
	}
	return own;
}

/* A process that lacks a mark goes by the time of the run's first use of it. */
static void find_marks(struct planner *planner)
{
	const struct run_files *run = &planner->clock->run;
	for (size_t i = 0; i < run->count; i++) {
		planner->scanned_file = i;
		planner->timed_marks = planner->marks.count;
		if ((planner->scanned_ms = offset_of(planner, &planner->files[i])) != UINT64_MAX)
			file_scan(planner->files[i].path, planner->options->no_index, take_mark, planner);
	}
	for (size_t i = 0; i < planner->marks.count; i++) {
		const struct mark_use *use = &planner->marks.items[i];
		/* A start at 0 would be taken for none. */
		if (use->is_from && (planner->from.type == MOMENT_MARK || use->after_ms < planner->from.ms))
			planner->from = (struct moment){ .type = MOMENT_TIME, .ms = MAX(use->after_ms, UINT64_C(1)) };
	}
	for (size_t first = 0, end; first < run->count; first = end) {
		end = run_files_end_of_recording(run, first);
		const struct mark_use *use = find_own_marks(planner, first, end).to;
		if (use && (planner->to.type == MOMENT_MARK || use->before_ms < planner->to.ms))
			planner->to = (struct moment){ .type = MOMENT_TIME, .ms = use->before_ms };
	}
}

/* The last part that had begun by then, or else the first. */
static size_t find_part(const struct planner *planner, size_t first, size_t end, uint64_t ms, uint64_t unix_ms)
{
	size_t part = first;
	while (part + 1 < end && planner->files[part + 1].unix_ms <= unix_ms + NAME_SLACK_MS)
		part++;
	while (part > first && offset_of(planner, &planner->files[part]) > ms)
		part--;
	return part;
}

static bool leave_out(const struct planner *planner, const struct run_file *file, struct error *err)
{
	struct stat status;
	bool is_gone = stat(file->path, &status) != 0;
	if (is_gone ? errno != ENOENT : access(file->path, R_OK) != 0)
		return fail_errno(err, "cannot open %s", file->path);
	if (!is_gone && status.st_size >= SHORTEST_FILE_BYTES)
		return fail(err, "%s: not a heaptrack recording, or damaged at its start", file->path);
	profile_add_note(planner->profile, true, "%s %s, and was left out.", file->path,
			 is_gone          ? "has been removed"
			 : status.st_size ? "is cut before its first record"
					  : "is empty");
	return true;
}

/* Its newest part may have been begun a moment ago, and then the part before it knows better what is live. */
static void drop_unready_part(const struct planner *planner, struct run_member *member)
{
	struct run_file *last = &member->files[member->file_count - 1];
	if (last->part > 1 && (!run_file_head(last) || !file_has_all_carried(last->path, planner->options->no_index))) {
		member->file_count--;
		member->lacks_next_part = true;
	}
}

static bool check_heads(const struct planner *planner, struct run_member *member, struct error *err)
{
	for (size_t i = 0; i < member->file_count; i++)
		if (!run_file_head(&member->files[i]) && !leave_out(planner, &member->files[i], err))
			return false;
	for (; member->file_count && !member->files[0].head; member->file_count--)
		member->files++;
	while (member->file_count && !member->files[member->file_count - 1].head)
		member->file_count--;
	return true;
}

static void note_missing_parts(struct planner *planner, struct run_file *oldest, uint64_t from_ms)
{
	if (oldest->part <= 1 || oldest->unix_ms <= planner->from_unix_ms)
		return;
	uint64_t offset_ms = offset_of(planner, oldest);
	if (offset_ms != UINT64_MAX && offset_ms > from_ms + NAME_SLACK_MS &&
	    run_file_is_chosen(oldest, planner->options)) {
		struct late_recordings *late =
			oldest->follows_unread_part ? &planner->plan->unread : &planner->plan->removed;
		late->count++;
		late->all_present_ms = MAX(late->all_present_ms, offset_ms);
	}
}

static bool plan_recording(struct planner *planner, size_t first, size_t end, uint64_t next_run_ms, struct error *err)
{
	struct run_file *files = planner->files;
	struct own_marks own = find_own_marks(planner, first, end);
	struct run_member member = { .options = *planner->options, .next_run_ms = next_run_ms };
	member.options.from = own.from ? member.options.from : planner->from;
	member.options.to = own.to ? member.options.to : planner->to;
	bool is_moment = planner->options->is_moment, ends_by_time = member.options.to.type == MOMENT_TIME;
	uint64_t from_ms = is_moment ? planner->to.ms : planner->from.ms;
	const struct mark_use *opening = is_moment ? own.to : own.from;

	note_missing_parts(planner, &files[first], from_ms);
	if (ends_by_time && (files[first].unix_ms > planner->to_unix_ms + NAME_SLACK_MS ||
			     (run_file_head(&files[first]) && offset_of(planner, &files[first]) > planner->to.ms)))
		return true;
	size_t start = opening ? opening->file : find_part(planner, first, end, from_ms, planner->from_unix_ms);
	if (!opening && start + 1 == end &&
	    run_file_had_ended(&files[start], planner->ended_before, planner->from_unix_ms))
		return true;
	size_t stop = own.to ? own.to->file : end - 1;
	if (ends_by_time)
		stop = find_part(planner, start, end, planner->to.ms, planner->to_unix_ms);
	member.files = &files[start];
	member.file_count = stop + 1 - start;
	member.later_part = is_moment && stop + 1 < end ? &files[stop + 1] : NULL;
	if (!run_file_is_chosen(&files[start], planner->options))
		return true;
	if (member.file_count > 1)
		drop_unready_part(planner, &member);
	if (!check_heads(planner, &member, err))
		return false;
	if (member.file_count)
		*ARRAY_APPEND(&planner->plan->members) = member;
	return true;
}

/* The start of the first other run that began after the run id of the file at `first`. */
static uint64_t find_next_run(const struct planner *planner, size_t first)
{
	const struct run_clock *clock = planner->clock;
	const struct run_file *files = planner->files;
	uint64_t newest_ms = 0;
	for (size_t i = first; i < clock->run.count && files[i].run_id == files[first].run_id; i++)
		newest_ms = MAX(newest_ms, files[i].unix_ms);
	size_t next = ARRAY_PARTITION_POINT(&clock->by_time, (*item)->unix_ms <= newest_ms);
	return next < clock->by_time.count ? offset_of(planner, clock->by_time.items[next]) : UINT64_MAX;
}

static int compare_members(const void *left_item, const void *right_item)
{
	const struct run_file *left = ((const struct run_member *)left_item)->files;
	const struct run_file *right = ((const struct run_member *)right_item)->files;
	return COMPARE(left->order, right->order) ?: COMPARE(left->head->place.run_unix_ms, right->head->place.run_unix_ms) ?: COMPARE(left, right);
}

static bool plan_all(struct planner *planner, struct error *err)
{
	const struct run_clock *clock = planner->clock;
	const struct load_options *options = planner->options;
	if (options->from.type == MOMENT_MARK || options->to.type == MOMENT_MARK)
		find_marks(planner);
	if (planner->from.type == MOMENT_MARK || (options->is_moment && planner->to.type == MOMENT_MARK))
		return true;
	planner->to_unix_ms = run_clock_to_unix_ms(clock, planner->to.ms);
	planner->from_unix_ms =
		options->is_moment ? planner->to_unix_ms : run_clock_to_unix_ms(clock, planner->from.ms);
	uint64_t next_run_ms = UINT64_MAX;
	for (size_t first = 0, end; first < clock->run.count; first = end) {
		end = run_files_end_of_recording(&clock->run, first);
		if (!first || planner->files[first].run_id != planner->files[first - 1].run_id) {
			planner->ended_before = run_files_ended_before(&clock->run, first, planner->from_unix_ms);
			next_run_ms = find_next_run(planner, first);
		}
		if (!plan_recording(planner, first, end, next_run_ms, err))
			return false;
	}
	ARRAY_SORT(&planner->plan->members, compare_members);
	return true;
}

bool run_plan_make(struct run_plan *plan, struct run_clock *clock, const struct load_options *options,
		   struct profile *profile, struct error *err)
{
	struct planner planner = {
		plan, clock, options, profile, clock->run.items, .from = options->from, .to = options->to
	};
	bool planned = plan_all(&planner, err);
	free(planner.marks.items);
	return planned;
}
