#include "analyze/load/tally.h"

#include <stdlib.h>
#include <string.h>

enum { FIRST_SAMPLE_STEP_MS = 10, MARK_LIMIT = 1 << 16 };

static void sample(struct tally *tally, bool for_growth);

static void add_point(struct tally *tally, int64_t live_bytes, int64_t high_bytes)
{
	if (tally_is_searching(tally))
		return;
	struct timeline_point point = tally_point(tally, live_bytes, high_bytes);
	if (!tally->options->no_timeline)
		timeline_add(&tally->timeline, &point);
	if (point.resident > tally->at_peak_resident.resident)
		tally->at_peak_resident = point;
}

void tally_forget_peaks(struct tally *tally)
{
	balances_forget_peak(&tally->heap);
	balances_forget_peak(&tally->mappings);
}

static void take_step(struct tally *tally, uint64_t ms, int64_t live_bytes, int64_t high_bytes)
{
	struct balances *mappings = &tally->mappings;
	if (!tally->listener)
		return;
	tally->listener->take(tally->listener, tally,
			      &(struct step){ ms,
					      { live_bytes, mappings->live_bytes },
					      { high_bytes, mappings->high_bytes },
					      tally->resident.latest.resident });
	mappings->high_bytes = mappings->live_bytes;
	if (tally->listener->is_searching)
		tally_forget_peaks(tally);
}

static void forget_calls(struct tally *tally)
{
	balances_restart(&tally->heap);
	balances_restart(&tally->mappings);
	packed_array_deinit(&tally->temporary_of_info);
}

static void open_window(struct tally *tally)
{
	forget_calls(tally);
	for (size_t i = 0; i < tally->site_balances.count; i++)
		tally->site_balances.items[i].peak_bytes = tally->site_balances.items[i].live_bytes;
	if (tally->options->slices)
		slice_tally_begin(&tally->slices, tally->now_ms, tally_starts_late(tally));
	tally->phase = INSIDE_WINDOW;
	tally->has_window_start = true;
	tally->from_ms = tally->to_ms = tally->peak_ms = tally->now_ms;
	tally->timed_peak_bytes = tally->heap.peak_bytes;
	resident_readings_open_window(&tally->resident, tally->now_ms);
	add_point(tally, tally->heap.live_bytes, tally->heap.live_bytes);
	tally_sample(tally);
	/* The processes of a run have their timestamps at different times, but their windows must start together. */
	const struct moment *from = &tally->options->from;
	take_step(tally, from->type == MOMENT_TIME ? MAX(from->ms, tally->offset_ms) : tally->now_ms,
		  tally->heap.live_bytes, tally->heap.live_bytes);
}

static void open_window_if_due(struct tally *tally)
{
	const struct moment *from = &tally->options->from;
	if (tally->phase == BEFORE_WINDOW && from->type != MOMENT_MARK && from->ms <= tally->now_ms)
		open_window(tally);
}

void tally_init(struct tally *tally, struct profile *profile, const struct load_options *options)
{
	*tally = (struct tally){ .profile = profile,
				 .options = options,
				 .input_index = profile->inputs.count,
				 .history.step_ms = FIRST_SAMPLE_STEP_MS,
				 .sample_at_every_time = true };
	profile->rules = options->rules;
	profile->split = options->split;
}

void tally_begin_file(struct tally *tally, uint64_t offset_ms)
{
	record_reader_init(&tally->records);
	balances_init(&tally->heap);
	balances_init(&tally->mappings);
	tally->importer = (struct importer){ .profile = tally->profile, .records = &tally->records };
	tally->last_allocated_info = UINT64_MAX;
	tally->has_window_start = tally->ended = false;
	tally->end_how = "";
	tally->offset_ms = tally->resident.offset_ms = offset_ms;
	if (!tally->earlier_parts) {
		tally->start_ms = tally->now_ms = tally->from_ms = tally->to_ms = offset_ms;
		open_window_if_due(tally);
	}
}

void tally_step_now(struct tally *tally)
{
	if (tally->phase == INSIDE_WINDOW && !tally->records.is_carrying)
		take_step(tally, tally->now_ms, tally->heap.live_bytes, tally->heap.high_bytes);
}

/* A first part's window has been opened too early, on an empty heap. */
void tally_begin_carrying(struct tally *tally)
{
	if (tally->earlier_parts || tally->heap.accounts.count || tally->mappings.accounts.count)
		return;
	timeline_deinit(&tally->timeline);
	history_deinit(&tally->history);
	trend_deinit(&tally->growth.trend);
	tally->history.step_ms = FIRST_SAMPLE_STEP_MS;
	tally->phase = BEFORE_WINDOW;
	tally->has_window_start = false;
	tally->began_by_carrying = true;
}

void tally_end_carrying(struct tally *tally)
{
	if (tally->phase == AFTER_WINDOW)
		return;
	/* The record that says so comes only after this one, which is too late for the carried blocks. */
	if (tally->records.attached && !tally->records.sample_bytes)
		growth_tally_expect_older(&tally->growth, true);
	tally->now_ms = MAX(tally->now_ms, tally->offset_ms);
	forget_calls(tally);
	open_window_if_due(tally);
	tally_time(tally, 0, tally->heap.live_bytes, tally->heap.live_bytes);
}

#define CLEAR(array) (free((array).items), memset(&(array), 0, sizeof(array)))

void tally_drop_file(struct tally *tally)
{
	record_reader_deinit(&tally->records);
	importer_deinit(&tally->importer);
	balances_deinit(&tally->heap);
	balances_deinit(&tally->mappings);
	packed_array_deinit(&tally->temporary_of_info);
	closed_infos_deinit(&tally->closed);
	search_results_deinit(&tally->search);
	pair_map_deinit(&tally->mapping_of_row);
	tally->records = (struct record_reader){ 0 };
	tally->heap = tally->mappings = (struct balances){ 0 };
	tally->closed = (struct closed_infos){ 0 };
	tally->search = (struct search_results){ 0 };
	CLEAR(tally->slices.account_of_info);
	CLEAR(tally->outlived);
	CLEAR(tally->row_of_info);
	CLEAR(tally->mapping_sources);
	CLEAR(tally->balance_of_info);
	CLEAR(tally->lifetimes_by_row);
	CLEAR(tally->growth.track_of_info);
}

void tally_deinit(struct tally *tally)
{
	tally_drop_file(tally);
	timeline_deinit(&tally->timeline);
	history_deinit(&tally->history);
	slice_tally_deinit(&tally->slices);
	growth_tally_deinit(&tally->growth);
	older_blocks_deinit(&tally->older);
	free(tally->site_balances.items);
	free(tally->mark_names.items);
}

bool tally_passes_filter(const struct tally *tally, uint32_t stack)
{
	const char *wanted = tally->options->filter_function;
	while (wanted && stack && !strstr(profile_stack_frame(tally->profile, stack)->function, wanted))
		stack = tally->profile->stacks.items[stack].parent;
	return stack && stack != tally->importer.root;
}

static void assign_balance(struct tally *tally, const struct row *row)
{
	uint32_t balance = tally_passes_filter(tally, row->stack) ? row->site + 1 : 0;
	*ARRAY_APPEND(&tally->balance_of_info) = balance;
	ARRAY_EXTEND(&tally->site_balances, balance + 1);
}

static void add_info(struct tally *tally)
{
	const struct allocation_info *info = &tally->records.infos.items[tally->row_of_info.count];
	/* A search needs the rows of the live blocks only, and finds those when it is done. */
	uint32_t row = tally_is_searching(tally) ? 0 : importer_row(&tally->importer, info->trace);
	*ARRAY_APPEND(&tally->row_of_info) = row;
	balances_add_account(&tally->heap, info->bytes);
	if (tally->options->slices)
		slicing_add_info(&tally->slices, tally->options->slice_threads, tally->profile, &tally->records, row);
	if (tally->options->details)
		assign_balance(tally, &tally->profile->rows.items[row]);
}

void tally_add_infos(struct tally *tally)
{
	/* Other tools that write KDE's format have neither its memory record nor its trailer. */
	tally->ended |= !tally->records.format_version && !tally->records.has_memory_record;
	/* The stacks of mappings after a window must stay out of the profile. */
	bool takes_all = !tally_is_searching(tally) && !tally->options->to.type;
	const struct allocation_info *infos = tally->records.infos.items;
	for (size_t i = tally->row_of_info.count, end = tally->records.infos.count; i < end; i++) {
		/* A few at a time, so that they are still in the processor's cache when their rows are made. */
		enum { TRACES_AHEAD = 512 };
		if (takes_all && infos[i].trace > tally->importer.last_taken)
			importer_take_traces(&tally->importer,
					     MIN(infos[i].trace + TRACES_AHEAD, tally->records.traces.count - 1));
		importer_prefetch(&tally->importer, infos[MIN(i + 4, end - 1)].trace,
				  infos[MIN(i + 12, end - 1)].trace);
		add_info(tally);
	}
}

void tally_map(struct tally *tally, uint32_t trace, int64_t bytes)
{
	uint32_t row = importer_row(&tally->importer, trace), id = pair_map_get(&tally->mapping_of_row, 0, row);
	if (!id) {
		balances_add_account(&tally->mappings, 1);
		*ARRAY_APPEND(&tally->mapping_sources) = (struct mapping_source){ .row = row };
		pair_map_set(&tally->mapping_of_row, 0, row, id = tally->mapping_sources.count);
	}
	if (bytes > 0)
		tally->mapping_sources.items[id - 1].piece_bytes = bytes;
	balances_change(&tally->mappings, &tally->mappings.accounts.items[id - 1], bytes);
	balances_watch_peak(&tally->mappings);
	growth_tally_map(&tally->growth, row, bytes, !tally->records.is_carrying);
	if (tally->options->slices)
		slicing_add_mapping(&tally->slices, row, bytes);
}

const struct moment *tally_next_edge(const struct tally *tally)
{
	const struct moment *edge = tally->phase == BEFORE_WINDOW ? &tally->options->from : &tally->options->to;
	return tally->phase == AFTER_WINDOW || edge->type == MOMENT_NONE ? NULL : edge;
}

bool tally_has_ceased(const struct tally *tally)
{
	static const char *const endings[] = { ENDING_EXIT, ENDING_SIGNAL, ENDING_GONE, ENDING_EXEC };
	for (size_t i = 0; tally->now_ms == tally->to_ms && i < ARRAY_LENGTH(endings); i++)
		if (strcmp(tally->end_how, endings[i]) == 0)
			return true;
	return false;
}

static void cross_edge(struct tally *tally)
{
	if (tally->phase == BEFORE_WINDOW)
		open_window(tally);
	else
		tally->phase = AFTER_WINDOW;
}

void tally_mark(struct tally *tally, const char *name)
{
	const struct moment *edge = tally_next_edge(tally);
	bool was_inside = tally->phase == INSIDE_WINDOW;
	if (edge && edge->type == MOMENT_MARK && strcmp(edge->mark, name) == 0) {
		tally->from_epoch = was_inside ? tally->from_epoch : tally->next_epoch;
		tally_step_now(tally);
		cross_edge(tally);
	}
	tally->next_epoch = 0;
	if (tally->mark_names.count == MARK_LIMIT) {
		tally->timeline.unlisted_marks += was_inside || tally->phase == INSIDE_WINDOW;
		return;
	}
	name = profile_intern(tally->profile, name, strlen(name));
	*ARRAY_APPEND(&tally->mark_names) = name;
	if (was_inside || tally->phase == INSIDE_WINDOW)
		*ARRAY_APPEND(&tally->timeline.marks) = (struct mark){ tally->now_ms, name };
}

struct timeline_point tally_point(const struct tally *tally, int64_t live_bytes, int64_t high_bytes)
{
	struct timeline_point point = tally->resident.latest;
	point.ms = tally->to_ms;
	point.live = live_bytes;
	point.highest = high_bytes;
	point.mapped = tally->mappings.live_bytes;
	return point;
}

void tally_time(struct tally *tally, uint64_t ms, int64_t live_bytes, int64_t high_bytes)
{
	if (tally->records.is_carrying)
		return;
	ms += tally->offset_ms;
	tally->now_ms = MAX(tally->now_ms, ms);
	resident_readings_time(&tally->resident, tally->now_ms, live_bytes, high_bytes);
	if (tally->phase == INSIDE_WINDOW) {
		tally->to_ms = tally->now_ms;
		if (high_bytes > tally->timed_peak_bytes) {
			tally->timed_peak_bytes = high_bytes;
			tally->peak_ms = tally->now_ms;
		}
		add_point(tally, live_bytes, high_bytes);
		take_step(tally, tally->now_ms, live_bytes, high_bytes);
		if (tally->options->slices)
			slice_tally_time(&tally->slices, tally->now_ms);
		if (tally->sample_at_every_time || tally->draw_at_every_time)
			sample(tally, tally->sample_at_every_time);
	}
	if (tally->phase != AFTER_WINDOW)
		tally->heap.high_bytes = live_bytes;
	for (const struct moment *edge; (edge = tally_next_edge(tally)) && edge->type == MOMENT_TIME && edge->ms <= ms;)
		cross_edge(tally);
}

static void append_to_history(struct tally *tally)
{
	for (size_t i = 0; i < tally->heap.changed.count; i++) {
		const struct changed_account *before = &tally->heap.changed.items[i];
		const struct account *account = &tally->heap.accounts.items[before->index];
		int64_t bytes = (account->live - before->live) * account->bytes;
		if (bytes)
			*ARRAY_APPEND(&tally->history.changes) =
				(struct history_change){ bytes, tally->row_of_info.items[before->index] };
	}
	history_sum_open_changes(&tally->history, tally->profile->rows.count);
}

void tally_take_changes(struct tally *tally)
{
	growth_tally_take_changes(&tally->growth, &tally->heap, tally->row_of_info.items);
	if (tally->options->fine_history)
		append_to_history(tally);
	balances_end_sample(&tally->heap);
}

/* A drawing may ask for more samples, but those for growth are the same whatever the output. */
static void sample(struct tally *tally, bool for_growth)
{
	struct history *history = &tally->history;
	struct growth_tally *growth = &tally->growth;
	size_t count = history->points.count;
	bool for_drawing =
		tally->options->fine_history &&
		(!count || history->points.items[count - 1].ms / history->step_ms != tally->now_ms / history->step_ms);
	for_growth &= !growth->trend.points.count ||
		      growth->sample_ms / FIRST_SAMPLE_STEP_MS != tally->now_ms / FIRST_SAMPLE_STEP_MS;
	if (tally->phase != INSIDE_WINDOW || (!for_growth && !for_drawing) || tally->records.is_carrying ||
	    tally_is_searching(tally))
		return;
	tally_take_changes(tally);
	if (for_growth) {
		growth->sample_ms = tally->now_ms;
		trend_sample(&growth->trend, tally->now_ms);
	}
	if (for_drawing) {
		history_close_point(history, tally->now_ms);
		history_thin_out(history, tally->profile->rows.count);
	}
}

void tally_sample(struct tally *tally)
{
	sample(tally, true);
}
