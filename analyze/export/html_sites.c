/* The page's table of sites: its columns, the sites that matter most, and their costliest stacks. */
#include <math.h>

#include "analyze/export/html_data.h"
#include "common/base/cleanup.h"
#include "common/base/units.h"

enum { STACKS_PER_SITE = 300 };

/* The columns that are not in `enum cost` continue its numbering. */
enum { COLUMN_GROWTH = COST_COUNT, COLUMN_OWN_PEAK, COLUMN_MEAN_LIFE, COLUMN_LONGEST_LIFE, COLUMN_LIMIT };

static const struct {
	const char *label, *unit, *help;
} column_texts[COLUMN_LIMIT] = {
	[COST_PEAK] = { "Peak", "bytes", "Live bytes at the moment when the whole heap was highest" },
	[COST_LEAKED] = { "Leaked", "bytes", "Live at the end, less suppressions; in a window, the net change" },
	[COST_LOST] = { "Lost", "bytes", "Leaked, and not reachable from any root" },
	[COST_ALLOCATIONS] = { "Allocations", "count", "Calls to the allocator that succeeded" },
	[COST_TEMPORARY] = { "Temporary", "count", "Allocations freed before their thread allocated again" },
	[COST_MAPPED] = { "Mapped", "bytes", "The program's own mappings at the end; not part of the heap" },
	[COST_LEAKED_BLOCKS] = { "Live blocks", "count", "The number of leaked blocks" },
	[COST_RESIDENT] = { "Resident", "bytes", "The leaked bytes that were in memory at the leak search" },
	[COST_ALLOCATED_BYTES] = { "Allocated", "bytes", "All bytes requested, whether freed or not" },
	[COLUMN_GROWTH] = { "Growth", "rate", "The rate of a site whose live bytes keep rising" },
	[COLUMN_OWN_PEAK] = { "Own peak", "bytes", "The most that this site held at any moment" },
	[COLUMN_MEAN_LIFE] = { "Mean life", "ms", "The mean lifetime of the blocks that were freed" },
	[COLUMN_LONGEST_LIFE] = { "Longest life", "ms", "The longest lifetime of a block that was freed" },
};

/* A site or a row, with its largest share of any column's total. */
struct candidate {
	double share;
	uint32_t index;
};

struct listed_site {
	uint32_t site, stack_count;
	uint32_t costliest_rows[COST_CHOICES]; /* Plus 1. */
	ARRAY(uint32_t) rows;
};

struct site_table {
	struct html_data *data;
	const struct profile *profile;
	int columns[COLUMN_LIMIT], column_count;
	ARRAY(struct listed_site) sites;
	uint32_t *listings; /* By site: its place in `sites` plus 1. */
	size_t stack_count, listed_stack_count;

	/* The part of the call tree that listed stacks run through. */
	ARRAY(uint32_t) nodes; /* The profile's stack for each, after the root. */
	uint32_t *nodes_by_stack;
};

static void site_table_deinit(struct site_table *table)
{
	for (size_t i = 0; i < table->sites.count; i++)
		free(table->sites.items[i].rows.items);
	free(table->sites.items);
	free(table->listings);
	free(table->nodes.items);
	free(table->nodes_by_stack);
}

static int64_t site_value(const struct site *site, int column)
{
	switch (column) {
	case COLUMN_GROWTH:
		return site->growth.bytes_per_second;
	case COLUMN_OWN_PEAK:
		return site->own_peak_bytes;
	case COLUMN_MEAN_LIFE:
		return site->lifetimes.frees ? site->lifetimes.total_ms / site->lifetimes.frees : 0;
	case COLUMN_LONGEST_LIFE:
		return site->lifetimes.longest_ms;
	default:
		return site->costs.of[column];
	}
}

static double column_total(const struct profile *profile, int column)
{
	double total = 0;
	for (size_t site = 0; site < profile->sites.count; site++)
		total += fabs((double)site_value(&profile->sites.items[site], column));
	return total;
}

static void choose_columns(struct site_table *table)
{
	static const int optional[] = { COLUMN_GROWTH,        COLUMN_OWN_PEAK,  COST_RESIDENT,      COST_LEAKED_BLOCKS,
					COST_ALLOCATED_BYTES, COLUMN_MEAN_LIFE, COLUMN_LONGEST_LIFE };
	for (int cost = 0; cost < table->data->cost_count; cost++)
		table->columns[table->column_count++] = table->data->costs[cost];
	for (size_t i = 0; i < ARRAY_LENGTH(optional); i++) {
		bool known = optional[i] != COST_RESIDENT || profile_knows_resident_sites(table->profile);
		if (known && column_total(table->profile, optional[i]) > 0)
			table->columns[table->column_count++] = optional[i];
	}
}

static int compare_candidates(const void *first, const void *second)
{
	const struct candidate *a = first, *b = second;
	return COMPARE(b->share, a->share) ?: COMPARE(a->index, b->index);
}

static void choose_sites(struct site_table *table)
{
	const struct profile *profile = table->profile;
	size_t count = profile->sites.count;
	AUTO_FREE struct candidate *candidates = must_calloc(count, sizeof *candidates);
	for (int column = 0; column < table->column_count; column++) {
		double total = MAX(column_total(profile, table->columns[column]), 1);
		for (uint32_t site = 0; site < count; site++) {
			double share =
				fabs((double)site_value(&profile->sites.items[site], table->columns[column])) / total;
			candidates[site] = (struct candidate){ MAX(candidates[site].share, share), site };
		}
	}
	qsort(candidates, count, sizeof *candidates, compare_candidates);
	while (count && candidates[count - 1].share == 0)
		count--;

	size_t listed = MIN(count, table->data->limits->sites);
	for (size_t i = 0; i < listed; i++) {
		*ARRAY_APPEND(&table->sites) = (struct listed_site){ .site = candidates[i].index };
		table->listings[candidates[i].index] = i + 1;
	}
	if (listed < count)
		html_data_note_merged(
			table->data,
			"The table lists the %s largest of %s sites. The totals and the flame graphs count them all.",
			format_count(listed).text, format_count(count).text);
}

static void list_stack(struct site_table *table, uint32_t row_index, size_t node_limit)
{
	const struct row *row = &table->profile->rows.items[row_index];
	const struct stack *stacks = table->profile->stacks.items;
	struct listed_site *site = &table->sites.items[table->listings[row->site] - 1];
	if (site->rows.count == STACKS_PER_SITE || table->listed_stack_count >= table->data->limits->stacks ||
	    table->nodes.count >= node_limit)
		return;
	for (size_t i = 0; i < site->rows.count; i++) {
		if (site->rows.items[i] == row_index)
			return;
	}
	size_t added = 0;
	for (uint32_t stack = row->stack; stack && !table->nodes_by_stack[stack]; stack = stacks[stack].parent) {
		if (table->nodes.count + ++added > node_limit)
			return;
	}
	*ARRAY_APPEND(&site->rows) = row_index;
	table->listed_stack_count++;

	/* Filled from the end, so that parents come first. */
	table->nodes.count += added;
	ARRAY_RESERVE(&table->nodes, table->nodes.count);
	uint32_t stack = row->stack;
	for (size_t node = table->nodes.count; added > 0; added--, node--, stack = stacks[stack].parent) {
		table->nodes.items[node - 1] = stack;
		table->nodes_by_stack[stack] = node;
	}
}

/* Returns the row's share, having counted it for its site. */
static double weigh_row(struct site_table *table, uint32_t index, const double *totals)
{
	const struct row *rows = table->profile->rows.items;
	if (!table->listings[rows[index].site])
		return 0;
	struct listed_site *site = &table->sites.items[table->listings[rows[index].site] - 1];
	double share = 0;
	for (int column = 0; column < table->data->cost_count; column++) {
		enum cost cost = table->data->costs[column];
		double size = fabs((double)row_cost(table->profile, &rows[index], cost));
		uint32_t *costliest = &site->costliest_rows[column];
		if (size > (*costliest ? fabs((double)row_cost(table->profile, &rows[*costliest - 1], cost)) : 0))
			*costliest = index + 1;
		share = MAX(share, size / totals[column]);
	}
	site->stack_count += share > 0;
	return share;
}

/* Each site first gets its costliest stack for each cost; what room is left goes to the costliest of all. */
static void choose_stacks(struct site_table *table)
{
	const struct html_data *data = table->data;
	double totals[COST_CHOICES] = { 0 };
	for (int column = 0; column < data->cost_count; column++)
		totals[column] = MAX(column_total(table->profile, data->costs[column]), 1);
	AUTO_FREE struct candidate *candidates = must_calloc(table->profile->rows.count, sizeof *candidates);
	for (uint32_t row = 0; row < table->profile->rows.count; row++) {
		double share = weigh_row(table, row, totals);
		if (share > 0)
			candidates[table->stack_count++] = (struct candidate){ share, row };
	}
	qsort(candidates, table->stack_count, sizeof *candidates, compare_candidates);

	for (size_t site = 0; site < table->sites.count; site++) {
		for (int column = 0; column < data->cost_count; column++) {
			uint32_t costliest = table->sites.items[site].costliest_rows[column];
			if (costliest)
				list_stack(table, costliest - 1, data->limits->stack_nodes / 4 * 3);
		}
	}
	for (size_t i = 0; i < table->stack_count; i++)
		list_stack(table, candidates[i].index, data->limits->stack_nodes);
	if (table->listed_stack_count < table->stack_count)
		html_data_note_merged(
			table->data,
			"The listed sites open into the %s costliest of their %s stacks, and sum up the rest. A search of the table sees only those.",
			format_count(table->listed_stack_count).text, format_count(table->stack_count).text);
}

static void write_columns(const struct site_table *table)
{
	FILE *out = table->data->out;
	fputs("\"columns\":[", out);
	for (int i = 0; i < table->column_count; i++) {
		int column = table->columns[i];
		fprintf(out, "%s{\"label\":\"%s\",\"unit\":\"%s\",\"help\":\"%s\"}", i ? "," : "",
			column_texts[column].label, column_texts[column].unit, column_texts[column].help);
	}
	fputs("],\n", out);
}

static void write_site(const struct site_table *table, const struct listed_site *listed)
{
	struct html_data *data = table->data;
	fprintf(data->out, "{\"frame\":%u,\"stackCount\":%u,\"values\":[",
		html_data_site_frame(data, table->profile, listed->site), listed->stack_count);
	for (int i = 0; i < table->column_count; i++)
		html_data_write_element(data, i,
					site_value(&table->profile->sites.items[listed->site], table->columns[i]));
	fputs("],\"stacks\":[", data->out);
	for (size_t i = 0; i < listed->rows.count; i++) {
		const struct row *row = &table->profile->rows.items[listed->rows.items[i]];
		fprintf(data->out, "%s{\"node\":%u,\"costs\":[", i ? "," : "", table->nodes_by_stack[row->stack]);
		for (int cost = 0; cost < data->cost_count; cost++)
			html_data_write_element(data, cost, row_cost(table->profile, row, data->costs[cost]));
		fputs("]}", data->out);
	}
	fputs("]}", data->out);
}

static void write_stack_nodes(const struct site_table *table)
{
	struct html_data *data = table->data;
	const uint32_t *stacks = table->nodes.items;
	fputs("\"stackNodes\":{\"parents\":[0", data->out);
	for (size_t i = 0; i < table->nodes.count; i++)
		html_data_write_element(data, i + 1,
					table->nodes_by_stack[table->profile->stacks.items[stacks[i]].parent]);
	fputs("],\"frames\":[0", data->out);
	for (size_t i = 0; i < table->nodes.count; i++)
		html_data_write_element(data, i + 1,
					html_data_frame(data, profile_stack_frame(table->profile, stacks[i])));
	fputs("]},\n", data->out);
}

void html_write_sites(struct html_data *data)
{
	AUTO(site_table_deinit) struct site_table table = { .data = data, .profile = data->profile };
	table.listings = must_calloc(data->profile->sites.count, sizeof *table.listings);
	table.nodes_by_stack = must_calloc(data->profile->stacks.count, sizeof *table.nodes_by_stack);
	choose_columns(&table);
	choose_sites(&table);
	choose_stacks(&table);

	write_columns(&table);
	fputs("\"sites\":[", data->out);
	for (size_t i = 0; i < table.sites.count; i++) {
		fputs(i ? ",\n" : "", data->out);
		write_site(&table, &table.sites.items[i]);
	}
	fputs("],\n", data->out);
	write_stack_nodes(&table);
}
