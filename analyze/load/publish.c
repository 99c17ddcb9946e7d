#include <string.h>

#include "analyze/load/notes.h"
#include "analyze/load/suppressor.h"
#include "analyze/load/tally.h"
#include "analyze/profile/matcher.h"
#include "common/base/cleanup.h"
#include "common/format/file_format.h"

struct publication {
	struct tally *tally;
	struct profile *profile;
	struct input input;
	struct suppressor suppressor;
	struct matcher filter;
	int64_t remainders[COST_COUNT];
	struct pair_map size_ids, thread_row_ids;
	const char *program_path;
	bool counts_end; /* What is live at the end of this file. */
	/* The latest info's, which is mostly the next one's too. */
	uint32_t thread_name;
	struct thread *thread;
};

static uint32_t test_filter(const struct frame *frame, void *context)
{
	const struct tally *tally = context;
	return strstr(frame->function, tally->options->filter_function) != NULL;
}

static void count_suppressed(struct publication *out, uint32_t rule, int64_t bytes, int64_t blocks)
{
	struct suppression_use *use =
		profile_add_suppression(out->profile, out->suppressor.suppressions.patterns.items[rule - 1]);
	use->bytes += bytes;
	use->blocks += blocks;
	out->profile->suppressed_bytes += bytes;
}

static void suppress(struct publication *out, uint32_t rule, struct costs *costs)
{
	if (costs->of[COST_LEAKED_BLOCKS] || costs->of[COST_LOST_BLOCKS] || costs->of[COST_KEPT])
		count_suppressed(out, rule, costs->of[COST_LEAKED], costs->of[COST_LEAKED_BLOCKS]);
	costs->of[COST_LEAKED] = costs->of[COST_LEAKED_BLOCKS] = costs->of[COST_KEPT] = costs->of[COST_RESIDENT] = 0;
	costs->of[COST_LOST] = costs->of[COST_LOST_BLOCKS] = costs->of[COST_LOST_INDIRECTLY] = 0;
}

static void add_to_thread_row(struct publication *out, uint32_t row, uint32_t thread_name, const struct costs *costs)
{
	struct profile *profile = out->profile;
	const struct record_reader *records = &out->tally->records;
	const char *thread = record_reader_string(records, thread_name);
	thread = profile_intern(profile, thread, strlen(thread));
	uint32_t id = pair_map_get(&out->thread_row_ids, (uintptr_t)thread, row);
	if (!id) {
		out->program_path = out->program_path ?: importer_program(profile, records);
		*ARRAY_APPEND(&profile->thread_rows) = (struct thread_row){ .row = row,
									    .pid = records->pid,
									    .program = out->input.program,
									    .program_path = out->program_path,
									    .thread = thread };
		pair_map_set(&out->thread_row_ids, (uintptr_t)thread, row, id = profile->thread_rows.count);
	}
	struct thread_row *sum = &profile->thread_rows.items[id - 1];
	sum->allocations += costs->of[COST_ALLOCATIONS];
	sum->allocated_bytes += costs->of[COST_ALLOCATED_BYTES];
	sum->leaked_blocks += costs->of[COST_LEAKED_BLOCKS];
	sum->leaked_bytes += costs->of[COST_LEAKED];
	sum->mapped_bytes += costs->of[COST_MAPPED];
}

/* Adds the costs to the row, and leaves in them what was not filtered out or suppressed. */
static void add_to_row(struct publication *out, uint32_t index, uint32_t trace, uint32_t thread_name,
		       struct costs *costs)
{
	struct row *row = &out->profile->rows.items[index];
	if (out->tally->options->filter_function && !matcher_find(&out->filter, row->stack)) {
		row->hidden = true;
		costs_add(&out->profile->filtered_out, costs, 1);
		*costs = (struct costs){ 0 };
		return;
	}
	uint32_t rule = suppressor_rule(&out->suppressor, index, trace);
	row->suppressed |= rule != 0;
	if (rule)
		suppress(out, rule, costs);
	profile_add_to_row(out->profile, index, costs, 1);
	costs_add(&out->profile->sites.items[row->site].costs, costs, 1);
	costs_add(&out->input.totals, costs, 1);
	if (out->tally->options->thread_rows)
		add_to_thread_row(out, index, thread_name, costs);
}

/* Turns counts of samples into counts of calls. Each remainder is carried on, so that rounding adds no bias. */
static void weigh(struct publication *out, struct costs *costs, int64_t weight)
{
	for (enum cost cost = 0; cost < COST_COUNT; cost++) {
		if (cost_is_bytes(cost) || !costs->of[cost])
			continue;
		int64_t scaled = costs->of[cost] * weight + out->remainders[cost];
		costs->of[cost] = scaled / FILE_WEIGHT_UNIT;
		out->remainders[cost] = scaled % FILE_WEIGHT_UNIT;
	}
}

static void count_size(struct publication *out, uint64_t size, uint32_t site, int64_t allocations)
{
	uint32_t id = pair_map_get(&out->size_ids, size, site);
	if (!id) {
		*ARRAY_APPEND(&out->profile->sizes) = (struct size_count){ .size = size, .site = site };
		pair_map_set(&out->size_ids, size, site, id = out->profile->sizes.count);
	}
	out->profile->sizes.items[id - 1].allocations += allocations;
}

/* The thread of an info that has one. */
static struct thread *find_thread(struct publication *out, uint32_t name)
{
	if (name != out->thread_name) {
		out->thread_name = name;
		out->thread = profile_add_thread(out->profile, record_reader_string(&out->tally->records, name));
	}
	return out->thread;
}

static void add_for_info(struct publication *out, size_t index, struct costs *costs)
{
	const struct record_reader *records = &out->tally->records;
	const struct allocation_info *info = &records->infos.items[index];
	if (costs_are_zero(costs))
		return;
	struct sampling sampling = record_reader_sampling(records, index);
	double frees = (double)costs->of[COST_FREES] * sampling.weight / FILE_WEIGHT_UNIT;
	if (sampling.weight != FILE_WEIGHT_UNIT)
		weigh(out, costs, sampling.weight);
	uint32_t row = out->tally->row_of_info.items[index], site = out->profile->rows.items[row].site;
	add_to_row(out, row, info->trace, info->thread, costs);
	if (info->thread)
		costs_add(&find_thread(out, info->thread)->costs, costs, 1);
	if (out->input.has_lifetimes && !out->profile->rows.items[row].hidden)
		out->profile->sites.items[site].lifetimes.frees += frees;
	if (out->tally->options->sizes && costs->of[COST_ALLOCATIONS])
		count_size(out, sampling.size, site, costs->of[COST_ALLOCATIONS]);
}

/* What a window's start takes off the net change. Only the last part adds what is live at its end. */
static int64_t live_before_window(const struct tally *tally, const struct balances *balances, size_t index)
{
	return tally->has_window_start && tally_starts_late(tally) ? balances_live_at_start(balances, index) : 0;
}

ALWAYS_INLINE struct costs heap_costs(const struct publication *out, size_t index, int64_t kept)
{
	const struct tally *tally = out->tally;
	const struct account *account = &tally->heap.accounts.items[index];
	int64_t before = live_before_window(tally, &tally->heap, index),
		net = (out->counts_end ? account->live : 0) - before;
	int64_t at_peak = tally->listener ? 0 : balances_live_at_peak(&tally->heap, account);
	int64_t calls = tally->records.is_carrying ? 0 : account->allocations;
	int64_t frees = account->allocations + balances_live_at_start(&tally->heap, index) - account->live;
	return (struct costs){ { [COST_ALLOCATIONS] = calls,
				 [COST_ALLOCATED_BYTES] = calls * account->bytes,
				 [COST_FREES] = frees,
				 [COST_TEMPORARY] = packed_array_get(&tally->temporary_of_info, index),
				 [COST_LEAKED] = net * account->bytes,
				 [COST_LEAKED_BLOCKS] = net,
				 [COST_KEPT] = kept * account->bytes,
				 [COST_RISE] = (at_peak - before) * account->bytes,
				 [COST_PEAK] = at_peak * account->bytes,
				 [COST_PEAK_BLOCKS] = at_peak } };
}

static void publish_account(struct publication *out, size_t index)
{
	struct tally *tally = out->tally;
	struct kept_blocks kept = out->counts_end ? tally_kept_blocks(tally, index) : (struct kept_blocks){ 0 };
	struct costs costs = heap_costs(out, index, kept.least);
	add_for_info(out, index, &costs);
	const struct row *row = &out->profile->rows.items[tally->row_of_info.items[index]];
	if (kept.maybe && !row->hidden && !row->suppressed)
		out->input.maybe_kept_bytes += kept.maybe * tally->heap.accounts.items[index].bytes;
}

/* A shortcut for most accounts. It takes those from `first` on that are of one thread, have calls, and are neither
 * sampled nor suppressed, and returns the next. */
static size_t publish_plain_accounts(struct publication *out, size_t first)
{
	const struct tally *tally = out->tally;
	struct profile *profile = out->profile;
	uint32_t thread = tally->records.infos.items[first].thread;
	struct costs sum = { 0 };
	size_t i = first;
	for (; i < tally->heap.accounts.count; i++) {
		const struct allocation_info *info = &tally->records.infos.items[i];
		const struct account *account = &tally->heap.accounts.items[i];
		uint32_t row = tally->row_of_info.items[i];
		if (info->thread != thread || info->sampled || !account->allocations ||
		    suppressor_rule(&out->suppressor, row, info->trace))
			break;
		struct costs costs = heap_costs(out, i, out->counts_end ? account->live : 0);
		struct site *site = &profile->sites.items[profile->rows.items[row].site];
		profile_add_to_row(profile, row, &costs, 1);
		costs_add(&site->costs, &costs, 1);
		costs_add(&sum, &costs, 1);
		site->lifetimes.frees += out->input.has_lifetimes ? costs.of[COST_FREES] : 0;
	}
	costs_add(&out->input.totals, &sum, 1);
	if (thread && i > first)
		costs_add(&find_thread(out, thread)->costs, &sum, 1);
	return i;
}

static void publish_heap(struct publication *out)
{
	struct tally *tally = out->tally;
	const struct load_options *options = tally->options;
	bool may_be_plain = !options->filter_function && !options->thread_rows && !options->sizes &&
			    !tally_starts_late(tally) && !tally->records.is_carrying;
	tally_follow_older_blocks(tally);
	for (size_t i = 0, next; i < tally->heap.accounts.count; i = next) {
		next = may_be_plain ? publish_plain_accounts(out, i) : i;
		if (next == i)
			publish_account(out, next++);
	}
}

static struct costs closed_costs(struct publication *out, const struct closed_calls *calls)
{
	struct costs costs = { { [COST_ALLOCATIONS] = calls->allocations,
				 [COST_ALLOCATED_BYTES] = calls->bytes,
				 [COST_TEMPORARY] = calls->temporary } };
	costs.of[COST_FREES] = costs.of[COST_ALLOCATIONS];
	weigh(out, &costs, 1);
	return costs;
}

static void publish_closed(struct publication *out)
{
	const struct closed_infos *closed = &out->tally->closed;
	struct profile *profile = out->profile;
	for (size_t i = 0; i < closed->by_row.count; i++) {
		uint32_t row = closed->by_row.items[i].row;
		struct costs costs = closed_costs(out, &closed->by_row.items[i].calls);
		if (!costs_are_zero(&costs))
			add_to_row(out, row, 0, closed->by_row.items[i].thread, &costs);
		if (out->input.has_lifetimes && !profile->rows.items[row].hidden)
			profile->sites.items[profile->rows.items[row].site].lifetimes.frees +=
				(double)closed->by_row.items[i].calls.allocations / FILE_WEIGHT_UNIT;
	}
	for (size_t name = 1; name < closed->by_thread.count; name++) {
		struct costs costs = closed_costs(out, &closed->by_thread.items[name]);
		if (!costs_are_zero(&costs))
			costs_add(&profile_add_thread(profile, record_reader_string(&out->tally->records, name))->costs,
				  &costs, 1);
	}
	for (size_t i = 0; i < closed->sizes.count; i++) {
		const struct closed_size *size = &closed->sizes.items[i];
		struct costs costs = closed_costs(out, &(struct closed_calls){ .allocations = size->allocations });
		count_size(out, size->size, profile->rows.items[size->row].site, costs.of[COST_ALLOCATIONS]);
	}
}

static void publish_mappings(struct publication *out)
{
	const struct tally *tally = out->tally;
	const struct balances *mappings = &tally->mappings;
	for (size_t i = 0; i < mappings->accounts.count; i++) {
		const struct account *account = &mappings->accounts.items[i];
		struct costs costs = { { [COST_MAPPED] = (out->counts_end ? account->live : 0) -
							 live_before_window(tally, mappings, i),
					 [COST_MAPPED_PEAK] =
						 tally->listener ? 0 : balances_live_at_peak(mappings, account) } };
		add_to_row(out, out->tally->mapping_sources.items[i].row, 0, 0, &costs);
	}
}

static struct costs searched_costs(const struct tally *tally, size_t info, const struct searched_blocks *blocks)
{
	int64_t bytes = tally->heap.accounts.items[info].bytes;
	return (struct costs){ { [COST_LOST] = (blocks->direct + blocks->indirect) * bytes,
				 [COST_LOST_BLOCKS] = blocks->direct + blocks->indirect,
				 [COST_LOST_INDIRECTLY] = blocks->indirect * bytes,
				 [COST_RESIDENT] = blocks->resident_bytes } };
}

static void add_searched(struct publication *out, size_t info, struct costs *costs)
{
	struct slice_tally *slices = &out->tally->slices;
	add_for_info(out, info, costs);
	if (out->tally->options->slices && !costs_are_zero(costs))
		*ARRAY_APPEND(&slices->slices.searched) =
			(struct searched_account){ slices->account_of_info.items[info], *costs };
}

/* Takes back the lost blocks that a suppressed block leads to. They count as suppressed, and so not as leaked. */
static void excuse(struct publication *out, const struct searched_blocks *owned)
{
	uint32_t rule = suppressor_rule_for_owned(&out->suppressor, owned);
	uint32_t row = out->tally->row_of_info.items[owned->info],
		 trace = out->tally->records.infos.items[owned->info].trace;
	if (!rule || out->profile->rows.items[row].hidden || suppressor_rule(&out->suppressor, row, trace))
		return;
	struct costs excused = searched_costs(out->tally, owned->info, owned), change = { 0 };
	excused.of[COST_LEAKED] = excused.of[COST_KEPT] = excused.of[COST_LOST];
	excused.of[COST_LEAKED_BLOCKS] = excused.of[COST_LOST_BLOCKS];
	count_suppressed(out, rule, excused.of[COST_LEAKED], excused.of[COST_LEAKED_BLOCKS]);
	costs_add(&change, &excused, -1);
	add_searched(out, owned->info, &change);
}

static void publish_lost(struct publication *out)
{
	const struct search_results *search = &out->tally->search;
	for (size_t i = 0; i < search->by_info.count; i++) {
		struct costs costs = searched_costs(out->tally, i, &search->by_info.items[i]);
		add_searched(out, i, &costs);
	}
	for (size_t i = 0; i < search->owned.count; i++)
		excuse(out, &search->owned.items[i]);
	for (size_t i = 0; i < search->samples.count; i++)
		*ARRAY_APPEND(&out->profile->lost_samples) = search->samples.items[i];
}

static void publish_site_details(struct publication *out)
{
	const struct tally *tally = out->tally;
	struct profile *profile = out->profile;
	for (size_t i = 0; out->input.has_lifetimes && i < tally->lifetimes_by_row.count; i++)
		if (!profile->rows.items[i].hidden)
			lifetimes_add(&profile->sites.items[profile->rows.items[i].site].lifetimes,
				      &tally->lifetimes_by_row.items[i]);
	for (size_t i = 1; !tally->listener && i < tally->site_balances.count; i++)
		profile->sites.items[i - 1].own_peak_bytes += tally->site_balances.items[i].peak_bytes;
	profile->has_own_peaks = tally->options->details;
}

static void publish_totals(struct publication *out)
{
	costs_add(&out->profile->totals, &out->input.totals, 1);
	costs_add(&out->input.totals, &out->tally->earlier_totals, 1);
	if (out->tally->goes_on)
		out->tally->earlier_totals = out->input.totals;
	out->input.allocations = out->input.totals.of[COST_ALLOCATIONS];
	out->input.leaked_bytes = out->input.totals.of[COST_LEAKED];
}

static void publish_growth(struct publication *out, bool last)
{
	struct tally *tally = out->tally;
	tally_take_changes(tally);
	tally_publish_growth(tally, &out->input);
	if (last && tally->options->fine_history)
		history_close_point(&tally->history, tally->to_ms);
}

void tally_publish_time(struct tally *tally, bool last_time)
{
	struct profile *profile = tally->profile;
	timeline_deinit(&profile->timeline);
	history_deinit(&profile->history);
	if (last_time && tally->options->fine_history) {
		profile->history = tally->history;
		tally->history = (struct history){ 0 };
	}
	timeline_copy(&profile->timeline, &tally->timeline);
	struct timeline_point last = tally_point(tally, tally->heap.live_bytes, tally->heap.high_bytes);
	timeline_add(&profile->timeline, &last);
}

static void publish_slices(struct publication *out)
{
	struct tally *tally = out->tally;
	if (!out->counts_end)
		slice_tally_empty(&tally->slices);
	struct slices slices = slice_tally_finish(&tally->slices, tally->to_ms);
	slices.has_ceased = tally_has_ceased(tally);
	for (size_t i = 0; i < slices.accounts.count; i++) {
		struct slice_account *account = &slices.accounts.items[i];
		account->suppressed = out->suppressor.rule_by_entry[account->entry] ||
				      suppressor_rule(&out->suppressor, account->row, 0);
	}
	ARRAY_EXTEND(&out->profile->slices, tally->input_index + 1);
	out->profile->slices.items[tally->input_index] = slices;

	timeline_copy(&out->input.timeline, &tally->timeline);
	struct timeline_point last = tally_point(tally, tally->heap.live_bytes, tally->heap.high_bytes);
	timeline_add(&out->input.timeline, &last);
	timeline_thin_out(&out->input.timeline, (size_t)2 * SLICE_LIMIT);
}

static struct input describe_input(struct tally *tally, const char *path, bool cut)
{
	const struct record_reader *records = &tally->records;
	const struct buffer *command = &records->command;
	bool late_start = tally_starts_late(tally);
	bool windowed = late_start || tally->phase == AFTER_WINDOW;
	bool is_in_window = tally->phase != BEFORE_WINDOW || (records->is_carrying && !late_start);
	return (struct input){
		.path = path,
		.command = profile_intern(tally->profile, command->length ? command->bytes : "", command->length),
		.program = importer_name(&tally->importer),
		.end_how = tally->end_how,
		.end_code = tally->end_code,
		.pid = records->pid,
		.started_unix_ms = records->started_unix_ms - MIN(records->started_unix_ms, tally->offset_ms),
		.run_id = records->place.run_id,
		.recording = records->place.recording,
		.part = records->place.part,
		.run = tally->profile->runs.count,
		.file_count = tally->earlier_parts + 1,
		.process_count = 1,
		.start_ms = tally->start_ms,
		.sample_bytes = records->sample_bytes,
		.duration_ms = tally->now_ms - tally->start_ms,
		.from_ms = tally->from_ms,
		.to_ms = tally->to_ms,
		.peak_ms = tally->heap.peak_bytes > tally->timed_peak_bytes ? tally->to_ms : tally->peak_ms,
		.peak_bytes = MAX(tally->heap.peak_bytes, tally->timed_peak_bytes),
		.at_peak_resident = tally->at_peak_resident,
		.highest_split = tally->resident.highest_split,
		.complete = tally->ended && !cut && strcmp(tally->end_how, ENDING_FAILED) != 0,
		.attached = records->attached,
		.raw = records->raw,
		.windowed = windowed,
		.starts_late = late_start,
		.outside_window = !is_in_window || (tally->options->is_moment && tally->phase != AFTER_WINDOW),
		.is_moment = tally->options->is_moment,
		.is_carrying = records->is_carrying,
		/* A scan does not say when a lost block was allocated, nor `#ages` on which side of an edge it died. */
		.scanned = tally->search.searched && !late_start && !tally->goes_on,
		.has_resident_sites = tally->search.has_resident_bytes,
		.has_lifetimes = tally->options->lifetimes && records->format_version && !windowed &&
				 !(records->place.part && tally->listener && tally->options->to.type),
	};
}

void tally_publish(struct tally *tally, const char *path, bool cut, bool last)
{
	struct profile *profile = tally->profile;
	struct publication out = { .tally = tally, .profile = profile, .input = describe_input(tally, path, cut) };
	out.counts_end = !tally->goes_on && !(tally->options->only_running && tally_has_ceased(tally));
	if (!profile->stacks.count)
		profile_sum_up(profile);
	out.filter = matcher_make(profile, test_filter, tally);
	suppressor_init(&out.suppressor, tally);
	if (!out.input.outside_window) {
		publish_heap(&out);
		publish_closed(&out);
		publish_mappings(&out);
		if (out.input.scanned)
			publish_lost(&out);
		publish_site_details(&out);
		publish_totals(&out);
		if (!tally->goes_on)
			publish_growth(&out, last);
		if (!tally->goes_on && tally->options->slices)
			publish_slices(&out);
	}
	ARRAY_EXTEND(&profile->inputs, tally->input_index + 1);
	profile->inputs.items[tally->input_index] = out.input;
	if (!tally->goes_on)
		notes_add(tally, &out.input);
	pair_map_deinit(&out.size_ids);
	pair_map_deinit(&out.thread_row_ids);
	matcher_deinit(&out.filter);
	suppressor_deinit(&out.suppressor);
}

static void add_share_to_slices(struct tally *tally, size_t info, int64_t bytes)
{
	struct slice_account share = { .row = tally->row_of_info.items[info],
				       .thread = slicing_thread_name(tally->options->slice_threads, tally->profile,
								     &tally->records, info),
				       .run_peak_bytes = bytes };
	*ARRAY_APPEND(&tally->profile->slices.items[tally->input_index].accounts) = share;
}

void tally_publish_share(struct tally *tally, enum gauge gauge, bool at_peak)
{
	struct profile *profile = tally->profile;
	struct publication out = { .tally = tally, .profile = profile };
	for (size_t i = 0; gauge == GAUGE_HEAP && i < tally->heap.accounts.count; i++)
		if (tally->heap.accounts.items[i].live ||
		    balances_live_at_peak(&tally->heap, &tally->heap.accounts.items[i]))
			tally->row_of_info.items[i] =
				importer_row(&tally->importer, tally->records.infos.items[i].trace);
	out.filter = matcher_make(profile, test_filter, tally);
	const struct balances *balances = gauge == GAUGE_HEAP ? &tally->heap : &tally->mappings;
	for (size_t i = 0; i < balances->accounts.count; i++) {
		const struct account *account = &balances->accounts.items[i];
		int64_t blocks = at_peak ? balances_live_at_peak(balances, account) : account->live;
		int64_t bytes = blocks * account->bytes;
		if (bytes && gauge == GAUGE_HEAP && tally->input_index < profile->slices.count)
			add_share_to_slices(tally, i, bytes);
		if (blocks && gauge == GAUGE_HEAP)
			add_for_info(
				&out, i,
				&(struct costs){
					{ [COST_PEAK] = bytes, [COST_RISE] = bytes, [COST_PEAK_BLOCKS] = blocks } });
		else if (blocks)
			add_to_row(&out, tally->mapping_sources.items[i].row, 0, 0,
				   &(struct costs){ { [COST_MAPPED_PEAK] = bytes } });
	}
	costs_add(&profile->totals, &out.input.totals, 1);
	costs_add(&profile->inputs.items[tally->input_index].totals, &out.input.totals, 1);
	matcher_deinit(&out.filter);
}
