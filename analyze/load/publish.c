#include <string.h>

#include "analyze/load/notes.h"
#include "analyze/load/tally.h"
#include "analyze/profile/matcher.h"
#include "common/base/cleanup.h"
#include "common/format/file_format.h"

struct publication {
	struct tally *tally;
	struct profile *profile;
	struct input input;
	struct suppressions suppressions;
	struct matcher filter, suppressor;
	int64_t remainders[COST_COUNT];
	struct pair_map size_ids;
};

static uint32_t test_filter(const struct frame *frame, const void *wanted)
{
	return strstr(frame->function, wanted) != NULL;
}

static uint32_t test_suppressions(const struct frame *frame, const void *context)
{
	const struct suppressions *suppressions = context;
	for (size_t i = 0; i < suppressions->patterns.count; i++) {
		const char *pattern = suppressions->patterns.items[i];
		if (suppression_matches(pattern, frame->function) || suppression_matches(pattern, frame->file) ||
		    suppression_matches(pattern, frame->module))
			return i + 1;
	}
	return 0;
}

static void gather_suppressions(struct publication *out)
{
	const struct load_options *options = out->tally->options;
	for (size_t i = 0; options->suppressions && i < options->suppressions->patterns.count; i++) {
		const char *pattern = options->suppressions->patterns.items[i];
		suppressions_add(&out->suppressions, pattern, strlen(pattern));
	}
	const struct record_reader *records = &out->tally->records;
	for (size_t i = 0; !options->no_embedded_suppressions && i < records->suppressions.count; i++) {
		/* KDE's reader takes them with "leak:"; a bare pattern is plain enough too. */
		const char *line = records->suppressions.items[i];
		struct error not_lsan;
		if (!suppressions_parse(&out->suppressions, line, strlen(line), &not_lsan))
			suppressions_add(&out->suppressions, line, strlen(line));
	}
}

static void count_suppressed(struct publication *out, const char *pattern, struct costs *costs)
{
	struct suppression_use *use = profile_add_suppression(out->profile, pattern);
	use->bytes += costs->of[COST_LEAKED];
	use->blocks += costs->of[COST_LEAKED_BLOCKS];
	out->profile->suppressed_bytes += costs->of[COST_LEAKED];
	costs->of[COST_LEAKED] = costs->of[COST_LEAKED_BLOCKS] = costs->of[COST_KEPT] = 0;
	costs->of[COST_LOST] = costs->of[COST_LOST_BLOCKS] = costs->of[COST_LOST_INDIRECTLY] = 0;
}

/* Adds the costs to the row, and leaves in them what was not filtered out or suppressed. */
static void add_to_row(struct publication *out, uint32_t index, struct costs *costs)
{
	struct row *row = &out->profile->rows.items[index];
	if (out->filter.context && !matcher_find(&out->filter, row->stack)) {
		row->hidden = true;
		costs_add(&out->profile->filtered_out, costs, 1);
		*costs = (struct costs){ 0 };
		return;
	}
	uint32_t rule = out->suppressions.patterns.count ? matcher_find(&out->suppressor, row->stack) : 0;
	row->suppressed |= rule != 0;
	if (rule && (costs->of[COST_LEAKED_BLOCKS] || costs->of[COST_LOST_BLOCKS] || costs->of[COST_KEPT]))
		count_suppressed(out, out->suppressions.patterns.items[rule - 1], costs);
	costs_add(&row->costs, costs, 1);
	costs_add(&out->profile->sites.items[row->site].costs, costs, 1);
	costs_add(&out->profile->totals, costs, 1);
	costs_add(&out->input.totals, costs, 1);
	out->input.allocations += costs->of[COST_ALLOCATIONS];
	out->input.leaked_bytes += costs->of[COST_LEAKED];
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

static void add_for_info(struct publication *out, size_t index, struct costs *costs)
{
	const struct record_reader *records = &out->tally->records;
	const struct allocation_info *info = &records->infos.items[index];
	if (costs_are_zero(costs))
		return;
	if (info->weight != FILE_WEIGHT_UNIT)
		weigh(out, costs, info->weight);
	uint32_t row = out->tally->row_of_info.items[index], site = out->profile->rows.items[row].site;
	add_to_row(out, row, costs);
	if (info->thread)
		costs_add(&profile_add_thread(out->profile, record_reader_string(records, info->thread))->costs, costs,
			  1);
	if (out->input.has_lifetimes)
		out->profile->sites.items[site].lifetimes.frees += costs->of[COST_FREES];
	if (out->tally->options->sizes && costs->of[COST_ALLOCATIONS])
		count_size(out, info->size, site, costs->of[COST_ALLOCATIONS]);
}

/* A free names an allocation info and not a block, so only a window that starts with an epoch knows which of them
 * were of older blocks. For any other this is the fewest that there can have been. */
static int64_t kept_blocks(const struct tally *tally, size_t info)
{
	const struct account *account = &tally->heap.accounts.items[info];
	int64_t outlived = info < tally->outlived.count ? tally->outlived.items[info] : 0;
	return MAX(account->live - account->live_at_start + outlived, 0);
}

/* How many more may have been kept. Of the temporary blocks, only the first can be older than the window. */
static int64_t maybe_kept_blocks(const struct tally *tally, size_t info)
{
	const struct account *account = &tally->heap.accounts.items[info];
	const struct row *row = &tally->profile->rows.items[tally->row_of_info.items[info]];
	if (tally->from_epoch || row->hidden || row->suppressed)
		return 0;
	return MIN(account->live, account->allocations - MAX(account->temporary - 1, 0)) - kept_blocks(tally, info);
}

static void publish_heap(struct publication *out, const int64_t *live_at_peak)
{
	const struct balances *heap = &out->tally->heap;
	for (size_t i = 0; i < heap->accounts.count; i++) {
		const struct account *account = &heap->accounts.items[i];
		int64_t net = account->live - account->live_at_start;
		struct costs costs = { { [COST_ALLOCATIONS] = account->allocations,
					 [COST_ALLOCATED_BYTES] = account->allocations * account->bytes,
					 [COST_FREES] = account->allocations - net,
					 [COST_TEMPORARY] = account->temporary,
					 [COST_LEAKED] = net * account->bytes,
					 [COST_LEAKED_BLOCKS] = net,
					 [COST_KEPT] = kept_blocks(out->tally, i) * account->bytes,
					 [COST_RISE] = (live_at_peak[i] - account->live_at_start) * account->bytes,
					 [COST_PEAK] = live_at_peak[i] * account->bytes,
					 [COST_PEAK_BLOCKS] = live_at_peak[i] } };
		add_for_info(out, i, &costs);
		if (account->live_at_start)
			out->input.maybe_kept_bytes += maybe_kept_blocks(out->tally, i) * account->bytes;
	}
}

static void publish_mappings(struct publication *out)
{
	const struct balances *mappings = &out->tally->mappings;
	for (size_t i = 0; i < mappings->accounts.count; i++) {
		const struct account *account = &mappings->accounts.items[i];
		struct costs costs = { { [COST_MAPPED] = account->live - account->live_at_start,
					 [COST_MAPPED_PEAK] = balances_live_at_peak(mappings, account) } };
		add_to_row(out, out->tally->mapping_sources.items[i].row, &costs);
	}
}

static void publish_lost(struct publication *out)
{
	const struct tally *tally = out->tally;
	for (size_t i = 0; i < tally->lost.count; i++) {
		const struct lost_blocks *lost = &tally->lost.items[i];
		int64_t bytes = tally->heap.accounts.items[lost->info].bytes;
		struct costs costs = { { [COST_LOST] = (lost->direct + lost->indirect) * bytes,
					 [COST_LOST_BLOCKS] = lost->direct + lost->indirect,
					 [COST_LOST_INDIRECTLY] = lost->indirect * bytes } };
		add_for_info(out, lost->info, &costs);
	}
	for (size_t i = 0; i < tally->lost_samples.count; i++)
		*ARRAY_APPEND(&out->profile->lost_samples) = tally->lost_samples.items[i];
}

static void publish_site_details(struct publication *out)
{
	const struct tally *tally = out->tally;
	struct profile *profile = out->profile;
	for (size_t i = 0; out->input.has_lifetimes && i < tally->lifetimes_by_row.count; i++)
		if (!profile->rows.items[i].hidden)
			lifetimes_add(&profile->sites.items[profile->rows.items[i].site].lifetimes,
				      &tally->lifetimes_by_row.items[i]);
	for (size_t i = 1; i < tally->site_balances.count; i++)
		profile->sites.items[i - 1].own_peak_bytes += tally->site_balances.items[i].peak_bytes;
	profile->has_own_peaks = tally->options->details;
}

static void publish_time(struct publication *out, bool last_time)
{
	struct tally *tally = out->tally;
	struct profile *profile = out->profile;
	timeline_deinit(&profile->timeline);
	history_deinit(&profile->history);
	tally_take_changes(tally);
	growth_tally_publish(tally, &out->input);
	if (profile->inputs.count)
		return;
	if (last_time && tally->options->fine_history) {
		history_close_point(&tally->history, tally->to_ms);
		profile->history = tally->history;
		tally->history = (struct history){ 0 };
	}
	timeline_copy(&profile->timeline, &tally->timeline);
	struct timeline_point last = tally_point(tally, tally->heap.live_bytes, tally->heap.high_bytes);
	timeline_add(&profile->timeline, &last);
}

static struct input describe_input(struct tally *tally, const char *path, bool cut)
{
	const struct record_reader *records = &tally->records;
	const struct buffer *command = &records->command;
	bool late_start = tally->options->from.type == MOMENT_MARK || tally->options->from.ms;
	bool windowed = late_start || tally->phase != INSIDE_WINDOW;
	return (struct input){
		.path = path,
		.command = profile_intern(tally->profile, command->length ? command->bytes : "", command->length),
		.end_how = tally->end_how,
		.end_code = tally->end_code,
		.pid = records->pid,
		.started_unix_ms = records->started_unix_ms,
		.sample_bytes = records->sample_bytes,
		.duration_ms = tally->now_ms,
		.from_ms = tally->from_ms,
		.to_ms = tally->to_ms,
		.peak_ms = tally->heap.peak_bytes > tally->timed_peak_bytes ? tally->to_ms : tally->peak_ms,
		.peak_bytes = tally->heap.peak_bytes,
		.at_peak_resident = tally->at_peak_resident,
		.highest_split = tally->resident.highest_split,
		.complete = tally->ended && !cut && strcmp(tally->end_how, ENDING_FAILED) != 0,
		.attached = records->attached,
		.raw = records->raw,
		.windowed = windowed,
		.starts_late = late_start,
		.outside_window = tally->phase == BEFORE_WINDOW,
		/* A scan does not say when a lost block was allocated, nor `#ages` on which side of an edge it died. */
		.scanned = tally->scanned && !late_start,
		.has_lifetimes = records->format_version && !windowed,
	};
}

void tally_publish(struct tally *tally, const int64_t *live_at_peak, const char *path, bool cut, bool last)
{
	struct profile *profile = tally->profile;
	struct publication out = { .tally = tally, .profile = profile, .input = describe_input(tally, path, cut) };
	if (!profile->stacks.count)
		profile_sum_up(profile);
	gather_suppressions(&out);
	out.filter = matcher_make(profile, test_filter, tally->options->filter_function);
	out.suppressor = matcher_make(profile, test_suppressions, &out.suppressions);
	if (!out.input.outside_window) {
		publish_heap(&out, live_at_peak);
		publish_mappings(&out);
		if (out.input.scanned)
			publish_lost(&out);
		publish_site_details(&out);
		publish_time(&out, last);
		profile->peak_resident_bytes += tally->resident.peak_bytes;
	}
	profile->duration_ms = MAX(profile->duration_ms, (int64_t)(tally->to_ms - tally->from_ms));
	*ARRAY_APPEND(&profile->inputs) = out.input;
	notes_add(tally, &out.input);
	pair_map_deinit(&out.size_ids);
	matcher_deinit(&out.filter);
	matcher_deinit(&out.suppressor);
	suppressions_deinit(&out.suppressions);
}
