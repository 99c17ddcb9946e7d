#include "analyze/graph/queries/comparison.h"

#include <string.h>

#include "common/base/cleanup.h"

struct pair {
	const struct graph *before, *after;
	uint32_t *string_in_after; /* By string of `before`; UINT32_MAX where `after` lacks it. */
};

static uint32_t *translate_strings(const struct graph *from, const struct graph *to)
{
	uint32_t *ids = must_calloc(from->strings.strings.count + 1, sizeof *ids);
	for (size_t i = 0; i < from->strings.strings.count; i++) {
		const struct string_table_entry *string = &from->strings.strings.items[i];
		uint32_t id = string_table_find(&to->strings, string->text, string->length);
		ids[i + 1] = id ? id : UINT32_MAX;
	}
	return ids;
}

/* Two objects at one address. Ruby reuses one only after a GC, which starts a new generation. */
static bool is_same_object(const struct pair *pair, uint32_t old, uint32_t later)
{
	const struct node *a = &pair->before->nodes.items[old], *b = &pair->after->nodes.items[later];
	const struct node_type *a_type = graph_type_of(pair->before, old), *b_type = graph_type_of(pair->after, later);
	if (b->generation)
		return a->generation == b->generation;
	if (pair->string_in_after[a_type->class_name] != b_type->class_name)
		return false;
	if (pair->after->source == SOURCE_RUBY || (b_type->flags & TYPE_PYTHON))
		return pair->string_in_after[a_type->type_name] == b_type->type_name;
	return a->bytes == b->bytes && pair->string_in_after[a_type->stack] == b_type->stack;
}

static uint32_t latest_generation(const struct graph *graph)
{
	uint32_t latest = 0;
	for (uint32_t node = 0; node < graph->object_count; node++)
		latest = MAX(latest, graph->nodes.items[node].generation);
	return latest;
}

static const char *find_doubt(const struct pair *pair, const bool *is_new, size_t matches)
{
	if ((pair->before->source == SOURCE_RECORDING) != (pair->after->source == SOURCE_RECORDING))
		return "Only one of the graphs is from a recording, which has other sizes and stacks for the same blocks, "
		       "so old blocks count as new and as gone. Compare two snapshots, or two recordings' graphs.";
	if (!matches && pair->before->object_count && pair->after->object_count)
		return "The two graphs share no object: they may be of different processes. Compare their stats instead.";
	if (pair->after->source != SOURCE_RUBY)
		return "Blocks have no generations, so a new one that reuses the address of a like one is taken for old.";
	if (!latest_generation(pair->after))
		return "The dump has no generations, so a new object that reuses the address of one of its class is taken "
		       "for old. Turn on allocation tracing before the first dump.";
	uint32_t latest_before = latest_generation(pair->before);
	for (uint32_t node = 0; node < pair->after->object_count; node++) {
		uint32_t generation = pair->after->nodes.items[node].generation;
		if (is_new[node] && generation && generation < latest_before)
			return "Some objects count as new though they are older than the first dump: GC compaction has "
			       "moved them, or the dumps are in the wrong order.";
	}
	return NULL;
}

void comparison_init(struct comparison *comparison, const struct graph *before, const struct graph *after)
{
	AUTO_FREE uint32_t *string_in_after = translate_strings(before, after);
	struct pair pair = { before, after, string_in_after };
	comparison->is_new = must_calloc(after->nodes.count + 1, sizeof(bool));
	comparison->is_gone = must_calloc(before->nodes.count + 1, sizeof(bool));
	memset(comparison->is_new, true, after->object_count);
	memset(comparison->is_gone, true, before->object_count);
	size_t matches = 0;
	for (uint32_t old = 0, later = 0; old < before->object_count && later < after->object_count;) {
		uint64_t old_address = before->nodes.items[old].address, address = after->nodes.items[later].address;
		if (old_address == address && is_same_object(&pair, old, later)) {
			comparison->is_gone[old] = comparison->is_new[later] = false;
			matches++;
		}
		old += old_address <= address;
		later += address <= old_address;
	}
	comparison->warning = find_doubt(&pair, comparison->is_new, matches);
}

void comparison_deinit(struct comparison *comparison)
{
	free(comparison->is_new);
	free(comparison->is_gone);
	*comparison = (struct comparison){ 0 };
}

bool *new_in_subgraph(const bool *is_new, const struct graph *whole, const struct graph *part)
{
	bool *new_in_part = must_calloc(part->nodes.count + 1, sizeof *new_in_part);
	for (uint32_t node = 0, original = 0; node < part->object_count; node++) {
		while (whole->nodes.items[original].address != part->nodes.items[node].address)
			original++;
		new_in_part[node] = is_new[original];
	}
	return new_in_part;
}
