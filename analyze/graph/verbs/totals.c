/* stats, diff and leaks: counts and bytes by class, type or site. */
#include <string.h>

#include "analyze/graph/queries/labels.h"
#include "analyze/graph/queries/leaders.h"
#include "analyze/graph/verbs/verbs.h"
#include "common/base/cleanup.h"
#include "common/base/units.h"
#include "common/heap/lost.h"

enum { SHOWN_LOST_BLOCKS = 5 };

/* The columns are count and bytes of the first set, then of the second if there is one, then the name. */
static void print_census(const struct question *question, struct census *census, const struct column *figures,
			 size_t count)
{
	struct column columns[5];
	memcpy(columns, figures, count * sizeof *figures);
	columns[count] = (struct column){ "name", census_key_name(question_key(question)), COLUMN_TEXT };
	census_sort(census);
	json_text(&question->out->json, "by", census_key_name(question_key(question)));
	output_gap(question->out);
	struct table table = table_begin(question->out, "types", columns, count + 1);
	size_t shown = MIN(census->rows.count, question->settings->group_limit);
	for (size_t i = 0; i < shown; i++) {
		const struct census_row *row = &census->rows.items[i];
		union cell cells[5] = { { row->count[0] }, { row->bytes[0] }, { row->count[1] }, { row->bytes[1] } };
		cells[count].text = row->name;
		table_row(&table, cells);
	}
	table_end(&table, census->rows.count - shown);
}

void output_heap_usage(struct output *out, const struct graph *graph)
{
	static const char *const keys[HEAP_FIGURE_COUNT] = {
		"used_bytes",  "free_bytes",     "cached_bytes",
		"total_bytes", "resident_bytes", "process_resident_bytes",
		"arenas",      "mmapped_blocks",
	};
	const uint64_t *figures = graph->figures;
	if (!figures[HEAP_ARENAS])
		return;
	bool knows_resident = figures[HEAP_PROCESS_RESIDENT_BYTES];
	json_open(&out->json, "heap", '{');
	for (int i = 0; i < HEAP_FIGURE_COUNT; i++)
		if (knows_resident || (i != HEAP_RESIDENT_BYTES && i != HEAP_PROCESS_RESIDENT_BYTES))
			json_unsigned(&out->json, keys[i], figures[i]);
	json_close(&out->json, '}');
	output_line(out, "glibc's heap is %s in %s and %s: %s used, %s free (%s of that in tcaches and fastbins).",
		    format_bytes(figures[HEAP_TOTAL_BYTES]).text, format_amount(figures[HEAP_ARENAS], "arena").text,
		    format_amount(figures[HEAP_MMAPPED_BLOCKS], "mmapped block").text,
		    format_bytes(figures[HEAP_USED_BYTES]).text, format_bytes(figures[HEAP_FREE_BYTES]).text,
		    format_bytes(figures[HEAP_CACHED_BYTES]).text);
	if (knows_resident)
		output_line(out, "Resident: %s of the heap, %s of the whole process.",
			    format_bytes(figures[HEAP_RESIDENT_BYTES]).text,
			    format_bytes(figures[HEAP_PROCESS_RESIDENT_BYTES]).text);
}

bool verb_stats(const struct question *question, struct error *err UNUSED)
{
	static const struct column columns[] = { { "count", "count", COLUMN_COUNT },
						 { "bytes", "bytes", COLUMN_BYTES } };
	struct output *out = question->out;
	AUTO(census_deinit) struct census census = { 0 };
	census_add(&census, 0, question->graph, question->selected, question_key(question));
	json_unsigned(&out->json, "count", census.total.count[0]);
	json_unsigned(&out->json, "bytes", census.total.bytes[0]);
	output_line(out, "%s in %s.", format_bytes(census.total.bytes[0]).text,
		    format_amount(census.total.count[0], object_noun(question->graph)).text);
	output_heap_usage(out, question->graph);
	print_census(question, &census, columns, ARRAY_LENGTH(columns));
	return true;
}

bool verb_diff(const struct question *question, struct error *err UNUSED)
{
	static const struct column columns[] = { { "count", "new", COLUMN_COUNT },
						 { "bytes", "bytes", COLUMN_BYTES },
						 { "gone_count", "gone", COLUMN_COUNT },
						 { "gone_bytes", "bytes", COLUMN_BYTES } };
	struct output *out = question->out;
	AUTO_FREE bool *gone = select_objects(question->before, &question->settings->criteria);
	for (uint32_t node = 0; node < question->before->object_count; node++)
		gone[node] &= question->comparison->is_gone[node];
	AUTO(census_deinit) struct census census = { 0 };
	census_add(&census, 0, question->graph, question->selected, question_key(question));
	census_add(&census, 1, question->before, gone, question_key(question));
	const struct census_row *total = &census.total;
	json_unsigned(&out->json, "count", total->count[0]);
	json_unsigned(&out->json, "bytes", total->bytes[0]);
	json_unsigned(&out->json, "gone_count", total->count[1]);
	json_unsigned(&out->json, "gone_bytes", total->bytes[1]);
	const char *noun = object_noun(question->graph);
	output_line(out, "New: %s in %s. Gone: %s in %s.", format_bytes(total->bytes[0]).text,
		    format_amount(total->count[0], noun).text, format_bytes(total->bytes[1]).text,
		    format_amount(total->count[1], noun).text);
	print_census(question, &census, columns, ARRAY_LENGTH(columns));
	return true;
}

static void print_largest_lost(const struct question *question, const bool *direct)
{
	static const struct column columns[] = { { "bytes", "bytes", COLUMN_BYTES },
						 { "address", "address", COLUMN_ADDRESS },
						 { "name", "lost directly", COLUMN_TEXT },
						 { "contents", "contents", COLUMN_TEXT } };
	const struct graph *graph = question->graph;
	AUTO(leaders_deinit)
	struct leaders largest = { .limit = MIN(question->settings->item_limit, (size_t)SHOWN_LOST_BLOCKS) };
	for (uint32_t node = 0; node < graph->object_count; node++)
		if (direct[node])
			leaders_offer(&largest, node, graph->nodes.items[node].bytes);
	leaders_settle(&largest);
	output_gap(question->out);
	if (largest.list.count)
		output_line(question->out, "The largest (`list --lost` has them all):");
	struct table table = table_begin(question->out, "largest", columns, ARRAY_LENGTH(columns));
	for (size_t i = 0; i < largest.list.count; i++) {
		uint32_t node = largest.list.items[i].item;
		AUTO_FREE char *label = node_label(graph, node);
		AUTO_FREE char *contents = node_contents_text(graph, node);
		table_row(&table, (union cell[]){ { graph->nodes.items[node].bytes },
						  { graph->nodes.items[node].address },
						  { .text = label },
						  { .text = contents } });
	}
	table_end(&table, 0);
}

static void print_lost_totals(const struct question *question, const struct census_row *total)
{
	struct output *out = question->out;
	const char *noun = object_noun(question->graph);
	uint64_t indirect_count = total->count[0] - total->count[1], indirect_bytes = total->bytes[0] - total->bytes[1];
	json_unsigned(&out->json, "lost_blocks", total->count[0]);
	json_unsigned(&out->json, "lost_bytes", total->bytes[0]);
	json_unsigned(&out->json, "direct_blocks", total->count[1]);
	json_unsigned(&out->json, "direct_bytes", total->bytes[1]);
	json_unsigned(&out->json, "indirect_blocks", indirect_count);
	json_unsigned(&out->json, "indirect_bytes", indirect_bytes);
	if (!total->count[0]) {
		output_line(out, "Nothing is lost.");
		return;
	}
	output_line(out, "Lost: %s in %s, of which %s in %s only through other lost ones.",
		    format_bytes(total->bytes[0]).text, format_amount(total->count[0], noun).text,
		    format_bytes(indirect_bytes).text, format_amount(indirect_count, noun).text);
	if (question->graph->source == SOURCE_RUBY)
		output_line(
			out,
			"In Ruby this is garbage that the next GC frees. For growth, see diff, border and retained.");
}

bool verb_leaks(const struct question *question, struct error *err UNUSED)
{
	static const struct column columns[] = { { "count", "lost", COLUMN_COUNT },
						 { "bytes", "bytes", COLUMN_BYTES },
						 { "direct_count", "directly", COLUMN_COUNT },
						 { "direct_bytes", "bytes", COLUMN_BYTES } };
	const struct graph *graph = question->graph;
	AUTO_FREE uint8_t *fates = find_lost(graph);
	AUTO_FREE bool *lost = must_calloc(graph->object_count + 1, sizeof *lost);
	AUTO_FREE bool *direct = must_calloc(graph->object_count + 1, sizeof *direct);
	for (uint32_t node = 0; node < graph->object_count; node++) {
		lost[node] = question->selected[node] && fates[node] != FATE_HELD;
		direct[node] = question->selected[node] && fates[node] == FATE_LOST_DIRECTLY;
	}
	AUTO(census_deinit) struct census census = { 0 };
	census_add(&census, 0, graph, lost, question_key(question));
	census_add(&census, 1, graph, direct, question_key(question));
	print_lost_totals(question, &census.total);
	print_census(question, &census, columns, ARRAY_LENGTH(columns));
	print_largest_lost(question, direct);
	return true;
}
