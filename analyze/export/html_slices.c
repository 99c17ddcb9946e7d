/* The page's processes, their accounts and their slices, all on one grid of time. */
#include <inttypes.h>
#include <string.h>

#include "analyze/export/html_data.h"
#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/units.h"
#include "common/format/file_format.h"

enum { FEWEST_POINTS = 32 };

/* A process whose file stops this long before the others counts as gone, though its end is not known. */
enum { HOLD_MS = 5000 };

static const char *const figure_names[SLICE_FIGURES] = {
	[SLICE_BYTES] = "bytes",         [SLICE_BLOCKS] = "blocks",       [SLICE_ALLOCATIONS] = "allocations",
	[SLICE_TEMPORARY] = "temporary", [SLICE_ALLOCATED] = "allocated", [SLICE_MAPPED] = "mapped",
	[SLICE_TO_PEAK] = "toPeak",
};

struct page_account {
	uint32_t stack, process, thread;
	bool suppressed;
	int64_t live_at_start, run_peak_bytes;
	uint32_t searched; /* Its place in `searched`, plus 1. */
};

/* Its first and last slices end at the ends of the report's window, and the others at multiples of the step. */
struct grid {
	uint64_t from_ms, to_ms, step_ms;
};

struct slice_tables {
	struct html_data *data;
	const html_process_list *processes;
	struct grid grid;
	int64_t units_per_count; /* From those of the slices to the page's. */
	ARRAY(const char *) threads;
	struct pair_map thread_ids; /* By the address of the name in the profile. */
	bool has_other_threads;
	ARRAY(struct page_account) accounts;
	ARRAY(struct costs) searched; /* COST_LEAKED and its blocks are what was excused, as falls. */
	uint32_t **page_accounts;     /* By process, then by its own account. */
	struct slice_sum sum;
};

static void slice_tables_deinit(struct slice_tables *tables)
{
	for (size_t i = 0; i < tables->processes->count; i++)
		free(tables->page_accounts[i]);
	free(tables->page_accounts);
	free(tables->threads.items);
	pair_map_deinit(&tables->thread_ids);
	free(tables->accounts.items);
	free(tables->searched.items);
	slice_sum_deinit(&tables->sum);
}

/* Those that allocate most come first. Past the limit, one more stands for all the others. */
static void choose_threads(struct slice_tables *tables)
{
	const struct profile *profile = tables->data->profile;
	*ARRAY_APPEND(&tables->threads) = "";
	size_t limit = tables->data->limits->threads, count = 0;
	struct ranking ranking = thread_choice_candidates(profile, limit);
	bool lacks_large = false;
	for (size_t i = 0; i < ranking.count && count < limit; i++) {
		const char *name = profile->threads.items[ranking.items[i]].name;
		if (!thread_choice_has(tables->data->threads, name)) {
			lacks_large = true;
			continue;
		}
		pair_map_set(&tables->thread_ids, string_table_find(&profile->strings, name, strlen(name)), 0, ++count);
		*ARRAY_APPEND(&tables->threads) = name;
	}
	free(ranking.items);
	tables->has_other_threads = count < profile->threads.count;
	if (!tables->has_other_threads)
		return;
	*ARRAY_APPEND(&tables->threads) = other_threads;
	html_data_note_merged(tables->data, "Of %s thread names, all but %s are one row.",
			      format_count(profile->threads.count).text, format_count(count).text);
	if (lacks_large)
		html_data_note_merged(
			tables->data,
			"That row has some of the names that allocated most. To see those, read a finished file, not a pipe.");
}

static uint32_t find_thread(const struct slice_tables *tables, const char *name)
{
	if (!name)
		return 0;
	uint32_t others = tables->has_other_threads * (tables->threads.count - 1);
	if (name == other_threads)
		return others;
	uint32_t id = string_table_find(&tables->data->profile->strings, name, strlen(name));
	return pair_map_get(&tables->thread_ids, id, 0) ?: others;
}

static void add_searched(struct slice_tables *tables, uint32_t account, const struct costs *costs)
{
	uint32_t *place = &tables->accounts.items[account].searched;
	if (!*place) {
		*ARRAY_APPEND(&tables->searched) = (struct costs){ 0 };
		*place = tables->searched.count;
	}
	costs_add(&tables->searched.items[*place - 1], costs, 1);
}

static void add_accounts(struct slice_tables *tables, uint32_t index)
{
	const struct html_process *process = &tables->processes->items[index];
	const struct slices *slices = process->slices;
	uint32_t *page_accounts = tables->page_accounts[index] = must_calloc(slices->accounts.count, sizeof(uint32_t));
	AUTO(pair_map_deinit) struct pair_map ids = { 0 };
	for (uint32_t i = 0; i < slices->accounts.count; i++) {
		const struct slice_account *account = &slices->accounts.items[i];
		uint32_t row = html_process_row(process, i);
		page_accounts[i] = NOT_ON_PAGE;
		if (row == NOT_ON_PAGE || tables->data->stack_of_row[row] == NOT_ON_PAGE)
			continue;
		struct page_account added = { .stack = tables->data->stack_of_row[row],
					      .process = index,
					      .thread = find_thread(tables, account->thread),
					      .suppressed = account->suppressed };
		uint64_t key = (uint64_t)added.stack << 32 | added.thread;
		uint32_t id = pair_map_get(&ids, key, added.suppressed);
		if (!id) {
			*ARRAY_APPEND(&tables->accounts) = added;
			pair_map_set(&ids, key, added.suppressed, id = tables->accounts.count);
		}
		page_accounts[i] = id - 1;
		tables->accounts.items[id - 1].live_at_start += account->live_at_start;
		tables->accounts.items[id - 1].run_peak_bytes += account->run_peak_bytes;
	}
	for (size_t i = 0; i < slices->searched.count; i++)
		if (page_accounts[slices->searched.items[i].account] != NOT_ON_PAGE)
			add_searched(tables, page_accounts[slices->searched.items[i].account],
				     &slices->searched.items[i].costs);
}

static size_t grid_count(const struct grid *grid)
{
	return (MAX(grid->to_ms, grid->from_ms + 1) - 1) / grid->step_ms - grid->from_ms / grid->step_ms + 1;
}

/* The page's slice that takes in one of a process's. */
static size_t grid_place(const struct grid *grid, const struct slices *slices, size_t slice)
{
	uint64_t start_ms = MAX((slices->first + slice) * slices->step_ms, grid->from_ms);
	return MIN(start_ms / grid->step_ms - grid->from_ms / grid->step_ms, grid_count(grid) - 1);
}

/* Sums the process's slices from `*next` on that make one of the page's. */
static void sum_next_slices(struct slice_tables *tables, size_t process, size_t *next)
{
	const struct slices *slices = tables->processes->items[process].slices;
	size_t place = grid_place(&tables->grid, slices, *next);
	slice_sum_clear(&tables->sum);
	for (; *next < slices->list.count && grid_place(&tables->grid, slices, *next) == place; ++*next)
		slice_sum_add(&tables->sum, &slices->list.items[*next], tables->page_accounts[process]);
}

static size_t count_changes(struct slice_tables *tables)
{
	size_t count = 0;
	for (size_t process = 0; process < tables->processes->count; process++) {
		for (size_t next = 0; next < tables->processes->items[process].slices->list.count;) {
			sum_next_slices(tables, process, &next);
			count += tables->sum.changes.count;
		}
	}
	return count;
}

static void choose_grid(struct slice_tables *tables)
{
	struct grid *grid = &tables->grid;
	*grid = (struct grid){ .from_ms = UINT64_MAX, .step_ms = FIRST_SLICE_STEP_MS };
	for (size_t i = 0; i < tables->processes->count; i++) {
		const struct html_process *process = &tables->processes->items[i];
		grid->from_ms = MIN(grid->from_ms, process->input->from_ms);
		grid->to_ms = MAX(grid->to_ms, process->input->to_ms);
		grid->step_ms = MAX(grid->step_ms, process->slices->step_ms);
	}
	while (grid_count(grid) > SLICE_LIMIT)
		grid->step_ms *= 2;
	while ((tables->data->change_count = count_changes(tables)) > tables->data->limits->changes &&
	       grid_count(grid) > FEWEST_SLICES)
		grid->step_ms *= 2;
}

static int compare_changes(const void *first, const void *second)
{
	const struct slice_change *a = first, *b = second;
	return COMPARE(a->account, b->account);
}

static void write_slice(struct slice_tables *tables)
{
	struct html_data *data = tables->data;
	ARRAY_SORT(&tables->sum.changes, compare_changes);
	const struct slice_change *changes = tables->sum.changes.items;
	size_t count = tables->sum.changes.count;
	putc('{', data->out);
	HTML_COLUMN(data, "steps", count, i ? changes[i].account - changes[i - 1].account : changes[i].account + 1);
	for (enum slice_figure figure = 0; figure < SLICE_FIGURES; figure++) {
		bool is_count = figure == SLICE_BLOCKS || figure == SLICE_ALLOCATIONS || figure == SLICE_TEMPORARY;
		HTML_COLUMN(data, figure_names[figure], count,
			    changes[i].of[figure] / (is_count ? tables->units_per_count : 1));
	}
	fprintf(data->out, "\"peakMs\":%" PRIu64 ",\"peakBytes\":%" PRId64 ",\"endBytes\":%" PRId64 "}",
		tables->sum.peak.ms, tables->sum.peak.bytes, tables->sum.end_bytes);
}

static char *name_process(const struct input *input)
{
	return input->pid ? must_format("%s[%" PRIu64 "]", input->program, input->pid)
			  : must_strdup(path_base_name(input->path));
}

static void write_process(struct slice_tables *tables, size_t index)
{
	struct html_data *data = tables->data;
	const struct html_process *process = &tables->processes->items[index];
	AUTO_FREE char *name = name_process(process->input);
	fputs(index ? ",\n{\"name\":" : "{\"name\":", data->out);
	html_data_write_text(data, name);
	fputs(",\"command\":", data->out);
	html_data_write_text(data, process->input->command);
	fprintf(data->out, ",\"run\":%u,\"sign\":%d,\"growth\":%" PRId64 ",\"firstSlice\":%zu,\"slices\":[",
		process->run, process->sign, process->input->growth_bytes_per_second,
		grid_place(&tables->grid, process->slices, 0));
	for (size_t next = 0; next < process->slices->list.count;) {
		fputs(next ? "," : "", data->out);
		sum_next_slices(tables, index, &next);
		write_slice(tables);
	}
	bool empties = process->slices->has_ceased || process->input->to_ms + HOLD_MS < tables->grid.to_ms;
	fprintf(data->out, "],\"startBytes\":%" PRId64 ",\"empties\":%s,", process->slices->start_bytes,
		empties ? "true" : "false");
	size_t count = tables->processes->count;
	html_write_timeline(data, count > 1 && !data->profile->is_diff ? &process->input->timeline : NULL, NULL,
			    MAX(data->limits->points / count, FEWEST_POINTS), data->limits->marks / count);
	putc('}', data->out);
}

static int64_t searched_cost(const struct slice_tables *tables, size_t account, enum cost cost)
{
	uint32_t place = tables->accounts.items[account].searched;
	return place ? tables->searched.items[place - 1].of[cost] : 0;
}

static void write_accounts(const struct slice_tables *tables)
{
	struct html_data *data = tables->data;
	const struct page_account *accounts = tables->accounts.items;
	size_t count = tables->accounts.count;
	fputs("\"accounts\":{", data->out);
	HTML_COLUMN(data, "steps", count, (int64_t)accounts[i].stack - (i ? accounts[i - 1].stack : 0));
	HTML_COLUMN(data, "processes", count, accounts[i].process);
	HTML_COLUMN(data, "threads", count, accounts[i].thread);
	HTML_COLUMN(data, "suppressed", count, accounts[i].suppressed);
	HTML_COLUMN(data, "liveAtStart", count, accounts[i].live_at_start);
	HTML_COLUMN(data, "runPeak", count, accounts[i].run_peak_bytes);
	HTML_COLUMN(data, "lost", count, searched_cost(tables, i, COST_LOST));
	HTML_COLUMN(data, "lostBlocks", count, searched_cost(tables, i, COST_LOST_BLOCKS));
	HTML_COLUMN(data, "lostIndirectly", count, searched_cost(tables, i, COST_LOST_INDIRECTLY));
	HTML_COLUMN(data, "resident", count, searched_cost(tables, i, COST_RESIDENT));
	HTML_COLUMN(data, "excused", count, -searched_cost(tables, i, COST_LEAKED));
	HTML_COLUMN(data, "excusedBlocks", count, -searched_cost(tables, i, COST_LEAKED_BLOCKS));
	fprintf(data->out, "\"count\":%zu},\n\"threads\":[", count);
	for (size_t i = 0; i < tables->threads.count; i++) {
		fputs(i ? "," : "", data->out);
		html_data_write_text(data, tables->threads.items[i]);
	}
	fputs("],\n", data->out);
}

static void write_edges(struct html_data *data, const struct grid *grid)
{
	fprintf(data->out, "\"edges\":[%" PRIu64, grid->from_ms);
	for (size_t i = 1; i < grid_count(grid); i++)
		fprintf(data->out, ",%" PRIu64, (grid->from_ms / grid->step_ms + i) * grid->step_ms);
	fprintf(data->out, ",%" PRIu64 "],\n", grid->to_ms);
}

void html_write_slices(struct html_data *data)
{
	AUTO(slice_tables_deinit) struct slice_tables tables = { .data = data, .processes = data->processes };
	tables.page_accounts = must_calloc(tables.processes->count, sizeof *tables.page_accounts);
	tables.units_per_count = profile_is_sampled(data->profile) ? 1 : FILE_WEIGHT_UNIT;
	choose_threads(&tables);
	for (uint32_t i = 0; i < tables.processes->count; i++)
		add_accounts(&tables, i);
	choose_grid(&tables);

	write_accounts(&tables);
	write_edges(data, &tables.grid);
	fprintf(data->out, "\"countUnit\":%" PRId64 ",\"processes\":[", FILE_WEIGHT_UNIT / tables.units_per_count);
	for (size_t i = 0; i < tables.processes->count; i++)
		write_process(&tables, i);
	fputs("],\"runs\":[", data->out);
	for (size_t i = 0; i < data->profile->runs.count; i++)
		fprintf(data->out, "%s{\"peakMs\":%" PRIu64 ",\"peakBytes\":%" PRId64 "}", i ? "," : "",
			data->profile->runs.items[i].peak_ms, data->profile->runs.items[i].peak_bytes);
	fputs("],\n", data->out);
}
