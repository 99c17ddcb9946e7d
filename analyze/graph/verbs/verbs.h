/* The verbs that answer questions about a graph. */
#pragma once

#include "analyze/graph/queries/census.h"
#include "analyze/graph/queries/comparison.h"
#include "analyze/graph/queries/selection.h"
#include "analyze/graph/verbs/output.h"

enum export_format { EXPORT_GML, EXPORT_DOT, EXPORT_GRAPH };

/* What the user asked for, apart from the files. */
struct settings {
	struct criteria criteria;
	bool only_new;
	bool has_key;
	enum census_key key;
	size_t item_limit, group_limit; /* Rows about single objects, and about groups. */

	unsigned neighbours; /* enum neighbours */
	uint64_t depth;
	bool collapse;
	enum export_format format;
	const char *output_path;
};

struct question {
	const struct settings *settings;
	const struct graph *graph;
	const bool *selected;
	/* Both NULL unless an earlier graph was given. */
	const struct graph *before;
	const struct comparison *comparison;
	struct output *out;
};

typedef bool verb_function(const struct question *question, struct error *err);

verb_function verb_stats, verb_diff, verb_leaks, verb_list, verb_roots, verb_why, verb_retained, verb_border,
	verb_export;

/* Fills an empty graph with the selected objects and their neighbours. */
bool question_subgraph(const struct question *question, bool keep_reachability, struct graph *part, struct error *err);

/* Used against free and resident bytes, where the graph has them. */
void output_heap_usage(struct output *out, const struct graph *graph);

static inline const char *object_noun(const struct graph *graph)
{
	return graph->source == SOURCE_RUBY || graph_has_python_objects(graph) ? "object" : "block";
}

/* Blocks mostly lack a class, so where they have sites those say more. */
static inline enum census_key question_key(const struct question *question)
{
	if (question->settings->has_key)
		return question->settings->key;
	return question->graph->source == SOURCE_RECORDING && !graph_has_python_objects(question->graph) ? BY_SITE
													 : BY_CLASS;
}
