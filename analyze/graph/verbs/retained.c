/* retained: what would be freed along with an object. */
#include "analyze/graph/queries/dominators.h"
#include "analyze/graph/queries/labels.h"
#include "analyze/graph/queries/leaders.h"
#include "analyze/graph/verbs/verbs.h"
#include "common/base/cleanup.h"
#include "common/base/units.h"
#include "common/heap/paths.h"

/* How far up to look for a like object, so that a list whose nodes alternate still counts as one. */
enum { CHAIN_LOOKBACK = 4 };

/* Less than a tenth of the heap is no news: an interpreter's own objects are shared in many small parts. */
enum { SHARED_LEAST_PART = 10 };

struct retention {
	struct dominator_tree tree;
	uint64_t *bytes; /* By node, with the node itself. */
	uint32_t *count; /* A root counts itself too, which keeps the tree's arithmetic simple. */
};

static void retention_init(struct retention *retention, const struct graph *graph)
{
	dominator_tree_init(&retention->tree, graph);
	retention->bytes = must_calloc(graph->nodes.count + 1, sizeof *retention->bytes);
	retention->count = must_calloc(graph->nodes.count + 1, sizeof *retention->count);
	for (size_t i = retention->tree.reached; i--;) {
		uint32_t node = retention->tree.order[i], dominator = retention->tree.dominator[node];
		retention->bytes[node] += graph->nodes.items[node].bytes;
		retention->count[node]++;
		if (dominator != NO_NODE) {
			retention->bytes[dominator] += retention->bytes[node];
			retention->count[dominator] += retention->count[node];
		}
	}
}

static void retention_deinit(struct retention *retention)
{
	dominator_tree_deinit(&retention->tree);
	free(retention->bytes);
	free(retention->count);
}

/* The second node of a list retains nearly all that the first does, and would only push other holders off the page. */
static bool continues_chain(const struct question *question, const struct retention *retention, uint32_t node)
{
	uint32_t above = retention->tree.dominator[node];
	for (int step = 0; step < CHAIN_LOOKBACK && above != NO_NODE; step++, above = retention->tree.dominator[above])
		if (question->selected[above] && retention->bytes[node] >= retention->bytes[above] / 2 &&
		    node_label_key(question->graph, above) == node_label_key(question->graph, node))
			return true;
	return false;
}

static bool is_about_whole_heap(const struct question *question)
{
	return !criteria_are_set(&question->settings->criteria) && !question->settings->only_new;
}

/* Sets `listed` for each node that gets a row. */
static void print_holders(const struct question *question, const struct retention *retention, bool *listed)
{
	static const struct column columns[] = {
		{ "retained_bytes", "retains", COLUMN_BYTES },
		{ "retained_count", "count", COLUMN_COUNT },
		{ "bytes", "itself", COLUMN_BYTES },
		{ "address", "address", COLUMN_ADDRESS },
		{ "name", "holder", COLUMN_TEXT },
		{ "dominator", "within", COLUMN_TEXT },
	};
	const struct graph *graph = question->graph;
	bool with_roots = is_about_whole_heap(question);
	AUTO(leaders_deinit) struct leaders largest = { .limit = question->settings->item_limit };
	/* In the tree's order, so that a holder comes before an equal one within it. */
	for (uint32_t place = 0; place < retention->tree.reached; place++) {
		uint32_t node = retention->tree.order[place];
		if (graph_is_root(graph, node)
			    ? with_roots && retention->count[node] > 1
			    : question->selected[node] && !continues_chain(question, retention, node))
			leaders_offer(&largest, place, retention->bytes[node]);
	}
	leaders_settle(&largest);
	struct table table = table_begin(question->out, "holders", columns, ARRAY_LENGTH(columns));
	for (size_t i = 0; i < largest.list.count; i++) {
		uint32_t node = retention->tree.order[largest.list.items[i].item];
		uint32_t dominator = retention->tree.dominator[node];
		bool is_root = graph_is_root(graph, node);
		listed[node] = true;
		AUTO_FREE char *label = node_label(graph, node);
		AUTO_FREE char *within = dominator != NO_NODE ? node_label(graph, dominator)
							      : must_strdup(is_root ? "" : "several roots");
		table_row(&table, (union cell[]){ { retention->bytes[node] },
						  { retention->count[node] - is_root },
						  { graph->nodes.items[node].bytes },
						  { graph->nodes.items[node].address },
						  { .text = label },
						  { .text = within } });
	}
	table_end(&table, largest.offered - largest.list.count);
}

/* Whether the object heads a piece of the heap that several roots reach, and that no row includes. */
static bool is_left_out(const struct retention *retention, const struct graph *graph, const bool *listed, uint32_t node)
{
	return !graph_is_root(graph, node) && retention->tree.dominator[node] == NO_NODE && !listed[node];
}

/* By node. Each piece that is left out counts for the last landmark before it on its shortest path. */
struct share {
	uint64_t bytes;
	uint32_t count, landmark;
};

static struct share *find_shares(const struct retention *retention, const struct graph *graph, const bool *listed)
{
	struct share *shares = must_calloc(graph->nodes.count + 1, sizeof *shares);
	AUTO(path_tree_deinit) struct path_tree paths;
	path_tree_init(&paths, graph);
	for (size_t i = 0; i < paths.reached; i++) {
		uint32_t node = paths.order[i], parent = paths.parent[node];
		shares[node].landmark = path_is_landmark(graph, node) ? node : shares[parent].landmark;
		if (is_left_out(retention, graph, listed, node)) {
			shares[shares[parent].landmark].bytes += retention->bytes[node];
			shares[shares[parent].landmark].count += retention->count[node];
		}
	}
	return shares;
}

/* A second way into a linked structure breaks it into pieces too small for a row, though it may be most of the heap. */
static void print_shared(const struct question *question, const struct retention *retention, const bool *listed,
			 uint64_t reachable_bytes)
{
	static const struct column columns[] = {
		{ "bytes", "shares", COLUMN_BYTES },
		{ "count", "count", COLUMN_COUNT },
		{ "address", "address", COLUMN_ADDRESS },
		{ "name", "nearest holder", COLUMN_TEXT },
	};
	const struct graph *graph = question->graph;
	uint64_t bytes = 0;
	for (uint32_t node = 0; node < graph->object_count; node++)
		bytes += is_left_out(retention, graph, listed, node) ? retention->bytes[node] : 0;
	uint64_t least_bytes = reachable_bytes / SHARED_LEAST_PART;
	AUTO_FREE struct share *shares = bytes > least_bytes ? find_shares(retention, graph, listed) : NULL;
	AUTO(leaders_deinit) struct leaders largest = { .limit = SIZE_MAX };
	for (uint32_t node = 0; shares && node < graph->nodes.count; node++)
		if (shares[node].bytes > least_bytes)
			leaders_offer(&largest, node, shares[node].bytes);
	leaders_settle(&largest);
	if (largest.list.count)
		output_line(question->out,
			    "Shared by several roots, and so in no row above (a stale pointer is enough):");
	struct table table = table_begin(question->out, "shared", columns, ARRAY_LENGTH(columns));
	for (size_t i = 0; shares && i < largest.list.count; i++) {
		uint32_t node = largest.list.items[i].item;
		AUTO_FREE char *label = node_label(graph, node);
		table_row(&table, (union cell[]){ { shares[node].bytes },
						  { shares[node].count },
						  { graph->nodes.items[node].address },
						  { .text = label } });
	}
	table_end(&table, 0);
	output_gap(question->out);
}

/* The nodes in an order where all that one dominates follows it directly. The caller frees it. */
static uint32_t *nested_order(const struct retention *retention, const struct graph *graph)
{
	uint32_t *nested = must_calloc(retention->tree.reached + 1, sizeof *nested);
	AUTO_FREE uint32_t *next_free = must_calloc(graph->nodes.count + 1, sizeof *next_free);
	uint32_t next_at_top = 0;
	for (size_t i = 0; i < retention->tree.reached; i++) {
		uint32_t node = retention->tree.order[i], dominator = retention->tree.dominator[node];
		uint32_t *place = dominator == NO_NODE ? &next_at_top : &next_free[dominator];
		nested[*place] = node;
		next_free[node] = *place + 1;
		*place += retention->count[node];
	}
	return nested;
}

struct group {
	uint64_t count, retained_bytes;
	size_t covered_until; /* An object inside another of its group is already counted. */
};

static void print_groups(const struct question *question, const struct retention *retention)
{
	const struct graph *graph = question->graph;
	enum census_key key = question_key(question);
	const struct column columns[] = { { "retained_bytes", "retains", COLUMN_BYTES },
					  { "count", "count", COLUMN_COUNT },
					  { "name", census_key_name(key), COLUMN_TEXT } };
	AUTO_FREE uint32_t *nested = nested_order(retention, graph);
	AUTO_FREE struct group *groups = must_calloc(graph->strings.strings.count + 1, sizeof *groups);
	for (size_t place = 0; place < retention->tree.reached; place++) {
		uint32_t node = nested[place];
		if (!question->selected[node])
			continue;
		struct group *group = &groups[census_key_string(graph_type_of(graph, node), key)];
		group->count++;
		if (place >= group->covered_until) {
			group->retained_bytes += retention->bytes[node];
			group->covered_until = place + retention->count[node];
		}
	}
	AUTO(census_deinit) struct census census = { 0 };
	for (uint32_t string = 0; string <= graph->strings.strings.count; string++) {
		if (groups[string].count) {
			struct census_row *row = census_row(&census, census_name(graph, string));
			row->count[0] += groups[string].count;
			row->bytes[0] += groups[string].retained_bytes;
		}
	}
	census_sort(&census);
	struct table table = table_begin(question->out, "types", columns, ARRAY_LENGTH(columns));
	size_t shown = MIN(census.rows.count, question->settings->group_limit);
	for (size_t i = 0; i < shown; i++) {
		const struct census_row *row = &census.rows.items[i];
		table_row(&table, (union cell[]){ { row->bytes[0] }, { row->count[0] }, { .text = row->name } });
	}
	table_end(&table, census.rows.count - shown);
}

bool verb_retained(const struct question *question, struct error *err UNUSED)
{
	const struct graph *graph = question->graph;
	AUTO(retention_deinit) struct retention retention;
	retention_init(&retention, graph);
	uint64_t bytes = 0, count = retention.tree.reached - (graph->nodes.count - graph->object_count);
	for (size_t i = 0; i < retention.tree.reached; i++)
		bytes += graph->nodes.items[retention.tree.order[i]].bytes;
	json_unsigned(&question->out->json, "reachable_count", count);
	json_unsigned(&question->out->json, "reachable_bytes", bytes);
	output_line(question->out, "The roots reach %s in %s. A holder retains what would be unreachable without it.",
		    format_bytes(bytes).text, format_amount(count, object_noun(graph)).text);
	output_gap(question->out);
	AUTO_FREE bool *listed = must_calloc(graph->nodes.count + 1, sizeof *listed);
	print_holders(question, &retention, listed);
	output_gap(question->out);
	if (is_about_whole_heap(question))
		print_shared(question, &retention, listed, bytes);
	print_groups(question, &retention);
	return true;
}
