/* The page's stacks and sites. It gets all of them, so that it can search and sum them in any way, unless they pass the
 * limits. Then the smallest stacks lose their callers but keep their sites, and the smallest sites become one. */
#include <math.h>

#include "analyze/export/html_data.h"
#include "common/base/cleanup.h"
#include "common/base/units.h"

/* Of a row or a site: its largest share of any figure, summed over all slices so that every window has a say. */
struct weighed {
	float share;
	uint32_t index;
};

struct page_node {
	uint32_t parent, frame;
};

struct page_stack {
	uint32_t node, site, wrapper_count, merged_count;
};

struct stack_tables {
	struct html_data *data;
	const struct profile *profile;
	ARRAY(struct weighed) rows; /* Those with any cost, heaviest first. */
	bool *keeps_callers;        /* By row. */
	uint32_t *page_nodes;       /* By the profile's node; 0 for one that is left out. */
	uint32_t *page_frames;      /* By the profile's frame, plus 1. */
	ARRAY(struct page_node) nodes;
	ARRAY(struct page_stack) stacks;
	ARRAY(uint32_t) sites; /* The profile's. NOT_ON_PAGE stands for the merged ones. */
	struct pair_map merged_nodes, merged_stacks;
	size_t merged_row_count, merged_site_count;
};

static void stack_tables_deinit(struct stack_tables *tables)
{
	free(tables->rows.items);
	free(tables->keeps_callers);
	free(tables->page_nodes);
	free(tables->page_frames);
	free(tables->nodes.items);
	free(tables->stacks.items);
	free(tables->sites.items);
	pair_map_deinit(&tables->merged_nodes);
	pair_map_deinit(&tables->merged_stacks);
}

/* What was live at the start is weighed with the changes in live bytes. */
static void add_sizes(const struct html_process *process, float (*sizes)[SLICE_FIGURES])
{
	const struct slices *slices = process->slices;
	for (uint32_t account = 0; account < slices->accounts.count; account++)
		if (html_process_row(process, account) != NOT_ON_PAGE)
			sizes[html_process_row(process, account)][SLICE_BYTES] +=
				(float)slices->accounts.items[account].live_at_start;
	for (size_t i = 0; i < slices->list.count; i++) {
		const struct buffer *packed = &slices->list.items[i].changes;
		struct cursor changes = cursor_over(packed->bytes, packed->length);
		for (struct slice_change change; slice_take_change(&changes, &change);) {
			uint32_t row = html_process_row(process, change.account);
			for (int figure = 0; row != NOT_ON_PAGE && figure < SLICE_FIGURES; figure++)
				sizes[row][figure] += fabsf((float)change.of[figure]);
		}
	}
}

static int compare_weighed(const void *first, const void *second)
{
	const struct weighed *a = first, *b = second;
	return COMPARE(b->share, a->share) ?: COMPARE(a->index, b->index);
}

static void weigh_rows(struct stack_tables *tables)
{
	size_t count = tables->profile->rows.count;
	AUTO_FREE float(*sizes)[SLICE_FIGURES] = must_calloc(count, sizeof *sizes);
	for (size_t i = 0; i < tables->data->processes->count; i++)
		add_sizes(&tables->data->processes->items[i], sizes);
	double totals[SLICE_FIGURES] = { 0 };
	for (size_t row = 0; row < count; row++)
		for (int figure = 0; figure < SLICE_FIGURES; figure++)
			totals[figure] += sizes[row][figure];
	for (uint32_t row = 0; row < count; row++) {
		double share = 0;
		for (int figure = 0; figure < SLICE_FIGURES; figure++)
			share = MAX(share, sizes[row][figure] / MAX(totals[figure], 1));
		if (share > 0)
			*ARRAY_APPEND(&tables->rows) = (struct weighed){ (float)share, row };
	}
	ARRAY_SORT(&tables->rows, compare_weighed);
}

static void choose_sites(struct stack_tables *tables)
{
	const struct profile *profile = tables->profile;
	AUTO_FREE struct weighed *sites = must_calloc(profile->sites.count, sizeof *sites);
	for (uint32_t site = 0; site < profile->sites.count; site++) {
		sites[site].index = site;
		tables->data->page_sites[site] = NOT_ON_PAGE;
	}
	for (size_t i = 0; i < tables->rows.count; i++)
		sites[profile->rows.items[tables->rows.items[i].index].site].share += tables->rows.items[i].share;
	qsort(sites, profile->sites.count, sizeof *sites, compare_weighed);
	for (size_t i = 0; i < profile->sites.count && sites[i].share > 0; i++) {
		if (i >= tables->data->limits->sites) {
			tables->merged_site_count++;
			continue;
		}
		tables->data->page_sites[sites[i].index] = i;
		*ARRAY_APPEND(&tables->sites) = sites[i].index;
	}
	if (tables->merged_site_count)
		*ARRAY_APPEND(&tables->sites) = NOT_ON_PAGE;
}

/* Marks the nodes of the heaviest rows in `page_nodes`, as many as there is room for. */
static void choose_rows(struct stack_tables *tables)
{
	const struct stack *stacks = tables->profile->stacks.items;
	size_t marked = 0;
	for (size_t i = 0; i < tables->rows.count && marked < tables->data->limits->nodes; i++) {
		const struct row *row = &tables->profile->rows.items[tables->rows.items[i].index];
		if (tables->data->page_sites[row->site] == NOT_ON_PAGE)
			continue;
		tables->keeps_callers[tables->rows.items[i].index] = true;
		for (uint32_t node = row->stack; node && !tables->page_nodes[node]; node = stacks[node].parent) {
			tables->page_nodes[node] = 1;
			marked++;
		}
	}
}

static uint32_t page_frame(struct stack_tables *tables, uint32_t frame)
{
	if (!tables->page_frames[frame])
		tables->page_frames[frame] = html_data_frame(tables->data, &tables->profile->frames.items[frame]) + 1;
	return tables->page_frames[frame] - 1;
}

/* They keep the profile's order, in which a parent mostly comes just before its child. */
static void add_marked_nodes(struct stack_tables *tables)
{
	*ARRAY_APPEND(&tables->nodes) = (struct page_node){ 0 };
	for (size_t node = 1; node < tables->profile->stacks.count; node++) {
		const struct stack *stack = &tables->profile->stacks.items[node];
		if (!tables->page_nodes[node])
			continue;
		tables->page_nodes[node] = tables->nodes.count;
		*ARRAY_APPEND(&tables->nodes) =
			(struct page_node){ tables->page_nodes[stack->parent], page_frame(tables, stack->frame) };
	}
}

static uint32_t add_merged_node(struct stack_tables *tables, uint32_t parent, uint32_t frame)
{
	uint32_t node = pair_map_get(&tables->merged_nodes, parent, frame);
	if (!node) {
		pair_map_set(&tables->merged_nodes, parent, frame, node = tables->nodes.count);
		*ARRAY_APPEND(&tables->nodes) = (struct page_node){ parent, frame };
	}
	return node;
}

/* What is left of the stack is its site's frame, under the one that stands for the callers. */
static uint32_t add_merged_stack(struct stack_tables *tables, const struct row *row)
{
	uint32_t site = MIN(tables->data->page_sites[row->site], tables->sites.count - 1);
	uint32_t id = pair_map_get(&tables->merged_stacks, 0, site);
	if (!id) {
		uint32_t node = add_merged_node(tables, 0, html_data_frame(tables->data, NULL));
		if (tables->sites.items[site] != NOT_ON_PAGE)
			node = add_merged_node(tables, node,
					       page_frame(tables, tables->profile->sites.items[row->site].frame));
		*ARRAY_APPEND(&tables->stacks) = (struct page_stack){ .node = node, .site = site };
		pair_map_set(&tables->merged_stacks, 0, site, id = tables->stacks.count);
	}
	tables->stacks.items[id - 1].merged_count++;
	tables->merged_row_count++;
	return id - 1;
}

static uint32_t add_whole_stack(struct stack_tables *tables, const struct row *row)
{
	struct page_stack stack = { .node = tables->page_nodes[row->stack],
				    .site = tables->data->page_sites[row->site] };
	for (uint32_t node = row->stack, site_node = row_site_node(tables->profile, row); node != site_node;
	     node = tables->profile->stacks.items[node].parent)
		stack.wrapper_count++;
	*ARRAY_APPEND(&tables->stacks) = stack;
	return tables->stacks.count - 1;
}

static void add_stacks(struct stack_tables *tables)
{
	const struct row *rows = tables->profile->rows.items;
	uint32_t *stack_of_row = tables->data->stack_of_row;
	for (size_t row = 0; row < tables->profile->rows.count; row++)
		stack_of_row[row] = tables->keeps_callers[row] ? add_whole_stack(tables, &rows[row]) : NOT_ON_PAGE;
	for (size_t i = 0; i < tables->rows.count; i++) {
		uint32_t row = tables->rows.items[i].index;
		if (!tables->keeps_callers[row])
			stack_of_row[row] = add_merged_stack(tables, &rows[row]);
	}
}

static void write_nodes_and_stacks(const struct stack_tables *tables)
{
	struct html_data *data = tables->data;
	const struct page_node *nodes = tables->nodes.items;
	fputs("\"nodes\":{", data->out);
	HTML_COLUMN(data, "steps", tables->nodes.count, (int64_t)i - nodes[i].parent);
	HTML_COLUMN(data, "frames", tables->nodes.count, nodes[i].frame);
	fprintf(data->out, "\"count\":%zu},\n\"stacks\":{", tables->nodes.count);

	const struct page_stack *stacks = tables->stacks.items;
	size_t count = tables->stacks.count;
	HTML_COLUMN(data, "steps", count, (int64_t)stacks[i].node - (i ? stacks[i - 1].node : 0));
	HTML_COLUMN(data, "sites", count, stacks[i].site);
	HTML_COLUMN(data, "wrapperCounts", count, stacks[i].wrapper_count);
	HTML_COLUMN(data, "mergedCounts", count, stacks[i].merged_count);
	fprintf(data->out, "\"count\":%zu},\n", count);
}

static void write_sites(struct stack_tables *tables)
{
	struct html_data *data = tables->data;
	const struct site *all = tables->profile->sites.items;
	const uint32_t *listed = tables->sites.items;
	size_t count = tables->sites.count - (tables->merged_site_count > 0);
	fputs("\"sites\":{", data->out);
	HTML_COLUMN(data, "frames", tables->sites.count,
		    i < count ? page_frame(tables, all[listed[i]].frame) : html_data_frame(data, NULL));
	HTML_COLUMN(data, "ownFrames", count, all[listed[i]].own ? page_frame(tables, all[listed[i]].own - 1) + 1 : 0);
	HTML_COLUMN(data, "processFrames", count,
		    all[listed[i]].process ? page_frame(tables, all[listed[i]].process - 1) + 1 : 0);
	HTML_COLUMN(data, "growth", count, all[listed[i]].growth.bytes_per_second);
	HTML_COLUMN(data, "ownPeak", count, all[listed[i]].own_peak_bytes);
	HTML_COLUMN(data, "frees", count, all[listed[i]].lifetimes.frees);
	HTML_COLUMN(data, "meanLife", count,
		    all[listed[i]].lifetimes.total_ms / MAX(all[listed[i]].lifetimes.frees, 1));
	HTML_COLUMN(data, "longestLife", count, all[listed[i]].lifetimes.longest_ms);
	fprintf(data->out, "\"count\":%zu},\n", tables->sites.count);
}

static void note_merged(const struct stack_tables *tables)
{
	if (tables->merged_site_count)
		html_data_note_merged(tables->data, "The smallest %s of %s sites are one row, named [merged].",
				      format_count(tables->merged_site_count).text,
				      format_count(tables->sites.count - 1 + tables->merged_site_count).text);
	if (tables->merged_row_count)
		html_data_note_merged(
			tables->data,
			"The smallest %s of %s stacks keep only their sites, under [merged]. Totals and sites are exact; a search says how much it could not look into. --filter-bt-function makes a page of fewer stacks.",
			format_count(tables->merged_row_count).text, format_count(tables->rows.count).text);
}

void html_write_stacks(struct html_data *data)
{
	const struct profile *profile = data->profile;
	AUTO(stack_tables_deinit) struct stack_tables tables = { .data = data, .profile = profile };
	data->stack_of_row = must_calloc(profile->rows.count, sizeof *data->stack_of_row);
	data->page_sites = must_calloc(profile->sites.count, sizeof *data->page_sites);
	tables.keeps_callers = must_calloc(profile->rows.count, sizeof *tables.keeps_callers);
	tables.page_nodes = must_calloc(profile->stacks.count, sizeof *tables.page_nodes);
	tables.page_frames = must_calloc(profile->frames.count, sizeof *tables.page_frames);
	weigh_rows(&tables);
	choose_sites(&tables);
	choose_rows(&tables);
	add_marked_nodes(&tables);
	add_stacks(&tables);
	write_nodes_and_stacks(&tables);
	write_sites(&tables);
	note_merged(&tables);
	data->node_count = tables.nodes.count;
}
