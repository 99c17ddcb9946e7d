/* Files are read one at a time, oldest first. Between its parts a process keeps only what it has measured over time. */
#include "analyze/load/run_loader.h"

#include <string.h>

#include "analyze/load/file_counter.h"
#include "analyze/load/run_notes.h"
#include "analyze/load/run_peak.h"
#include "analyze/profile/run_history.h"
#include "common/base/cleanup.h"
#include "common/base/units.h"

/* A process that is not known to have ended keeps its blocks for this long after the last that is known of it. That
 * covers the time by which the files of one run may stop apart. A mark may come at any time, so it gets less. */
enum { HOLD_MS = 5000, HOLD_AFTER_MARK_MS = 50 };

enum { SWEEP_BATCH_BYTES = 8 << 20 };

/* A time in which a process counted with its last step before it. */
struct hold {
	uint64_t from_ms, to_ms;
};

struct process {
	struct step_listener listener;
	struct run_loader *loader;
	struct run_member *member;
	struct tally *tally; /* From its first part to its last. */
	const char *program;
	size_t opening_part;
	struct step latest;
	ARRAY(struct hold) holds;
	bool has_steps; /* Since it was last let go. */
	bool is_finished;
};

struct part {
	uint64_t offset_ms;
	struct process *process;
	size_t index;
};

struct run_loader {
	struct profile *profile;
	struct run_clock *clock;
	struct run_plan plan;
	struct process *processes;
	size_t first_input;
	struct run_sweep *sweep;
	struct run_history history;
	ARRAY(struct mark) marks;
	size_t unlisted_marks;
	ARRAY(int64_t) own_peaks;            /* By site: the highest in any one process. */
	ARRAY(struct growth) earlier_growth; /* By site: that of the runs before this one. */
	int64_t peak_resident_bytes;
	uint64_t end_ms;
};

static void drop_tally(struct process *process)
{
	if (process->tally)
		tally_deinit(process->tally);
	free(TAKE(process->tally));
}

static void run_loader_deinit(struct run_loader *loader)
{
	for (size_t i = 0; loader->processes && i < loader->plan.members.count; i++) {
		drop_tally(&loader->processes[i]);
		free(loader->processes[i].holds.items);
	}
	free(loader->processes);
	run_plan_deinit(&loader->plan);
	run_sweep_destroy(loader->sweep);
	run_history_deinit(&loader->history);
	free(loader->marks.items);
	free(loader->own_peaks.items);
	free(loader->earlier_growth.items);
}

static size_t index_of(const struct process *process)
{
	return process - process->loader->processes;
}

static void take_step(struct step_listener *listener, UNUSED struct tally *tally, const struct step *step)
{
	struct process *process = CONTAINER_OF(listener, struct process, listener);
	run_sweep_add(process->loader->sweep, index_of(process), step);
	process->latest = *step;
	process->has_steps = true;
}

/* Takes the process's blocks out of the run's sum, and returns the first time at which they no longer count. */
static uint64_t let_go(struct process *process, uint64_t limit_ms)
{
	const struct tally *tally = process->tally;
	struct step held = process->latest;
	memcpy(held.high, held.live, sizeof held.high);
	bool at_mark = tally->phase == AFTER_WINDOW && tally->options->to.type == MOMENT_MARK;
	if (process->has_steps && !tally_has_ceased(tally) && held.ms + 2 < limit_ms) {
		held.ms = MIN(held.ms + (at_mark ? HOLD_AFTER_MARK_MS : HOLD_MS), limit_ms - 2);
		run_sweep_add(process->loader->sweep, index_of(process), &held);
		held.ms++;
		run_sweep_add(process->loader->sweep, index_of(process), &held);
		*ARRAY_APPEND(&process->holds) = (struct hold){ process->latest.ms, held.ms };
	}
	process->has_steps = false;
	run_sweep_pause(process->loader->sweep, index_of(process), true);
	return held.ms + 1;
}

static void take_time(struct run_loader *loader, struct tally *tally, uint64_t gone_ms)
{
	struct profile *profile = loader->profile;
	for (size_t i = 0; i < tally->timeline.marks.count; i++)
		*ARRAY_APPEND(&loader->marks) = tally->timeline.marks.items[i];
	loader->unlisted_marks += tally->timeline.unlisted_marks;
	if (!tally->options->fine_history)
		return;
	run_history_add(&loader->history, &tally->history, gone_ms, loader->end_ms, profile->rows.count);
}

static void finish_process(struct run_loader *loader, struct process *process)
{
	struct tally *tally = process->tally;
	struct input *input = &loader->profile->inputs.items[tally->input_index];
	input->complete &= !process->member->lacks_next_part || tally->phase == AFTER_WINDOW;
	process->is_finished = true;
	/* Only one that ended before a moment has steps, and it has just one part, so none of them has been swept. */
	if (input->outside_window) {
		run_sweep_forget(loader->sweep, index_of(process));
		run_notes_add_absence(loader->profile, loader->clock, process->member, input);
		drop_tally(process);
		return;
	}
	loader->end_ms = MAX(loader->end_ms, tally->to_ms);
	loader->peak_resident_bytes = MAX(loader->peak_resident_bytes, tally->resident.peak_bytes);
	ARRAY_EXTEND(&loader->own_peaks, tally->site_balances.count);
	for (size_t i = 1; i < tally->site_balances.count; i++)
		loader->own_peaks.items[i - 1] =
			MAX(loader->own_peaks.items[i - 1], tally->site_balances.items[i].peak_bytes);
	uint64_t gone_ms = let_go(process, process->member->next_run_ms);
	if (loader->plan.members.count == 1)
		tally_publish_time(tally, true);
	else
		take_time(loader, tally, gone_ms);
	drop_tally(process);
}

static struct run_file *next_part(const struct run_member *member, size_t index)
{
	while (++index < member->file_count)
		if (member->files[index].head)
			return &member->files[index];
	return NULL;
}

static void go_to_next_part(struct run_loader *loader, struct process *process, const struct run_file *part,
			    const struct run_file *next)
{
	struct tally *tally = process->tally;
	uint64_t next_ms = run_clock_offset_ms(loader->clock, next->head);
	if (next->part != part->part + 1 || next->head->place.gap_ms || !tally->ended) {
		run_notes_add_gap(loader->profile, loader->clock, part, next, tally->now_ms);
		let_go(process, next_ms);
	}
	tally_leave_part(tally);
}

static void start_process(struct run_loader *loader, struct process *process)
{
	const char *program = process->member->files[0].head->program;
	process->program = profile_intern(loader->profile, program, strlen(program));
	process->tally = must_calloc(1, sizeof *process->tally);
	tally_init(process->tally, loader->profile, &process->member->options);
	process->tally->listener = &process->listener;
	process->tally->input_index = loader->first_input + index_of(process);
}

static bool read_part(struct run_loader *loader, const struct part *part, struct error *err)
{
	struct process *process = part->process;
	const struct run_file *file = &process->member->files[part->index],
			      *next = next_part(process->member, part->index);
	if (!process->tally)
		start_process(loader, process);
	struct tally *tally = process->tally;
	AUTO(file_counter_deinit) struct file_counter counter = { 0 };
	if (!file_counter_open(&counter, tally, file->path, part->offset_ms, err))
		return false;
	tally->importer.name = process->program;
	if (!file_counter_read(&counter, NULL, err))
		return fail_within(err, "%s", file->path);
	tally_step_now(tally);
	process->opening_part = tally->has_window_start ? part->index : process->opening_part;
	tally->goes_on = next && tally->phase != AFTER_WINDOW;
	importer_drop_traces(&tally->importer);
	record_reader_drop_traces(&tally->records);
	tally_publish(tally, profile_intern(loader->profile, file->path, strlen(file->path)),
		      file_counter_is_cut(&counter), true);
	if (next && tally->goes_on)
		go_to_next_part(loader, process, file, next);
	else
		finish_process(loader, process);
	return true;
}

static int compare_parts(const void *left_item, const void *right_item)
{
	const struct part *left = left_item, *right = right_item;
	return COMPARE(left->offset_ms, right->offset_ms) ?: COMPARE(left->process, right->process) ?: COMPARE(left->index, right->index);
}

static bool read_parts(struct run_loader *loader, bool shows_progress, struct error *err)
{
	ARRAY(struct part) parts = { 0 };
	for (size_t i = 0; i < loader->plan.members.count; i++) {
		struct run_member *member = &loader->plan.members.items[i];
		loader->processes[i] =
			(struct process){ .listener.take = take_step, .loader = loader, .member = member };
		for (size_t index = 0, offset_ms = 0; index < member->file_count; index++) {
			if (!member->files[index].head)
				continue;
			offset_ms = MAX(offset_ms, run_clock_offset_ms(loader->clock, member->files[index].head));
			*ARRAY_APPEND(&parts) = (struct part){ offset_ms, &loader->processes[i], index };
		}
	}
	ARRAY_SORT(&parts, compare_parts);
	AUTO(progress_clear) struct progress progress = progress_start("heaptrack-print", shows_progress);
	bool is_read = true;
	for (size_t i = 0; i < parts.count && is_read; i++) {
		const struct part *part = &parts.items[i];
		if (!i)
			loader->history.from_ms = MAX(part->offset_ms, part->process->member->options.from.ms);
		run_sweep_advance(loader->sweep, part->offset_ms);
		is_read = part->process->is_finished || read_part(loader, part, err);
		if (progress_is_due(&progress)) {
			progress_begin(&progress, "Reading: %s", format_amount(i + 1, "file").text);
			progress_show(&progress, (double)(i + 1) / (double)parts.count);
		}
	}
	free(parts.items);
	return is_read;
}

/* The step that stands for that time. */
static uint64_t time_of_step(const struct process *process, uint64_t ms)
{
	for (size_t i = 0; i < process->holds.count; i++)
		if (ms > process->holds.items[i].from_ms && ms <= process->holds.items[i].to_ms)
			return process->holds.items[i].from_ms;
	return ms;
}

static bool publish_peak(struct run_loader *loader, struct error *err)
{
	struct profile *profile = loader->profile;
	for (size_t i = 0; i < loader->plan.members.count; i++) {
		const struct process *process = &loader->processes[i];
		struct pin pins[GAUGE_COUNT];
		for (enum gauge gauge = 0; gauge < GAUGE_COUNT; gauge++) {
			pins[gauge] = run_sweep_pin(loader->sweep, i, gauge);
			pins[gauge].ms = time_of_step(process, pins[gauge].ms);
		}
		if (!run_peak_publish(profile, loader->clock, process->member, process->opening_part,
				      loader->first_input + i, pins, err))
			return false;
	}
	for (size_t i = 0; i < MIN(loader->own_peaks.count, profile->sites.count); i++) {
		struct site *site = &profile->sites.items[i];
		site->own_peak_bytes =
			MAX(site->own_peak_bytes + loader->own_peaks.items[i], site->costs.of[COST_PEAK]);
	}
	return true;
}

static void add_to_run(struct input *run, const struct input *input)
{
	uint64_t end_ms = MAX(run->start_ms + run->duration_ms, input->start_ms + input->duration_ms);
	if (input->to_ms > run->to_ms)
		run->started_unix_ms = input->started_unix_ms;
	run->start_ms = MIN(run->start_ms, input->start_ms);
	run->duration_ms = end_ms - run->start_ms;
	run->from_ms = MIN(run->from_ms, input->from_ms);
	run->to_ms = MAX(run->to_ms, input->to_ms);
	run->file_count += input->file_count;
	run->process_count++;
	run->part = MAX(run->part, input->part);
	run->leaked_bytes += input->leaked_bytes;
	run->allocations += input->allocations;
	costs_add(&run->totals, &input->totals, 1);
	run->maybe_kept_bytes += input->maybe_kept_bytes;
	run->growth_is_judged |= input->growth_is_judged;
	run->complete &= input->complete;
	run->windowed |= input->windowed;
}

/* It has the command and the ending of its first recording. One that has no process in the window counts none. */
static struct input describe_run(const struct run_loader *loader)
{
	struct input run = loader->profile->inputs.items[loader->first_input];
	run.process_count = 0;
	for (size_t i = loader->first_input; i < loader->profile->inputs.count; i++) {
		const struct input *input = &loader->profile->inputs.items[i];
		if (!input->outside_window && run.process_count)
			add_to_run(&run, input);
		else if (!input->outside_window)
			run = *input;
	}
	return run;
}

static void set_growth_aside(struct run_loader *loader)
{
	for (size_t i = 0; i < loader->profile->sites.count; i++) {
		struct growth *growth = &loader->profile->sites.items[i].growth;
		*ARRAY_APPEND(&loader->earlier_growth) = *growth;
		*growth = (struct growth){ 0 };
	}
}

static void publish_growth(struct run_loader *loader, struct input *run)
{
	run->growth_bytes_per_second = 0;
	for (size_t i = 0; i < loader->profile->sites.count; i++) {
		struct growth *growth = &loader->profile->sites.items[i].growth;
		if (run->process_count > 1)
			growth_spread(growth);
		run->growth_bytes_per_second += growth->bytes_per_second;
		if (i < loader->earlier_growth.count)
			growth_add(growth, &loader->earlier_growth.items[i]);
	}
}

static int compare_marks(const void *left_item, const void *right_item)
{
	const struct mark *left = left_item, *right = right_item;
	return COMPARE(left->ms, right->ms);
}

static void publish_time(struct run_loader *loader, struct input *run, struct sweep_result *found)
{
	struct profile *profile = loader->profile;
	timeline_deinit(&profile->timeline);
	history_deinit(&profile->history);
	profile->timeline = found->timeline;
	found->timeline = (struct timeline){ 0 };
	ARRAY_SORT(&loader->marks, compare_marks);
	for (size_t i = 0; i < loader->marks.count; i++)
		*ARRAY_APPEND(&profile->timeline.marks) = loader->marks.items[i];
	profile->timeline.unlisted_marks = loader->unlisted_marks;
	if (loader->plan.members.items[0].options.fine_history)
		run_history_finish(&loader->history, run->to_ms, &profile->history);
	run->at_peak_resident = found->at_peak_resident;
	run->highest_split = (struct resident_split){ 0 };
}

bool run_load(struct profile *profile, struct run_clock *clock, const struct load_options *options, struct error *err)
{
	AUTO(run_loader_deinit) struct run_loader loader = { profile, clock, .first_input = profile->inputs.count };
	if (!run_plan_make(&loader.plan, clock, options, profile, err))
		return false;
	size_t count = loader.plan.members.count;
	if (!count)
		return true;
	loader.processes = must_calloc(count, sizeof *loader.processes);
	loader.sweep = run_sweep_create(count, SWEEP_BATCH_BYTES);
	set_growth_aside(&loader);
	if (!read_parts(&loader, options->progress, err))
		return false;
	struct sweep_result found = run_sweep_finish(loader.sweep, loader.end_ms);
	bool has_peak = publish_peak(&loader, err);
	struct input run = describe_run(&loader);
	publish_growth(&loader, &run);
	run.peak_ms = found.peak_ms;
	run.peak_bytes = found.peak_bytes;
	run.maybe_peak_bytes = MAX(found.most_bytes - found.peak_bytes, 0);
	if (count > 1 && run.process_count)
		publish_time(&loader, &run, &found);
	timeline_deinit(&found.timeline);
	profile->peak_resident_bytes += MAX(loader.peak_resident_bytes, found.at_peak_resident.resident);
	run_notes_add(profile, clock, &loader.plan, &run, loader.first_input);
	if (run.process_count)
		profile_add_run(profile, &run);
	else
		profile->inputs.count = loader.first_input;
	return has_peak;
}
