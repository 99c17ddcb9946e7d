/* export: a subgraph, for a drawing program or to be loaded again. */
#include <fcntl.h>
#include <string.h>

#include "analyze/graph/queries/subgraph.h"
#include "analyze/graph/verbs/drawing.h"
#include "analyze/graph/verbs/verbs.h"
#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/units.h"
#include "common/heap/graph_file.h"

bool question_subgraph(const struct question *question, bool keep_reachability, struct graph *part, struct error *err)
{
	const struct graph *graph = question->graph;
	const struct settings *settings = question->settings;
	AUTO_FREE bool *kept = must_calloc(graph->nodes.count + 1, sizeof *kept);
	memcpy(kept, question->selected, graph->nodes.count);
	widen_selection(graph, kept, settings->neighbours ? settings->neighbours : WITH_PATHS, settings->depth);
	bool chosen = criteria_are_set(&settings->criteria);
	if (!chosen && !settings->only_new)
		memset(kept, true, graph->nodes.count);
	AUTO_FREE bool *bypassed = settings->collapse ? must_calloc(graph->nodes.count + 1, sizeof *bypassed) : NULL;
	for (uint32_t node = 0; bypassed && node < graph->object_count; node++)
		bypassed[node] = (graph_type_of(graph, node)->flags & (TYPE_CONTAINER | TYPE_INTERNAL)) &&
				 !(chosen && question->selected[node]);
	return subgraph_build(part, graph, &(struct subgraph_plan){ kept, bypassed, keep_reachability }, err);
}

static bool write_drawing(const struct question *question, const struct graph *part, struct error *err)
{
	const char *path = question->settings->output_path;
	AUTO_FCLOSE FILE *file = path && make_parent_folders(path) ? fopen(path, "we") : NULL;
	if (path && !file)
		return fail_errno(err, "cannot create %s", path);
	FILE *out = file ? file : question->out->file;
	AUTO_FREE bool *is_new =
		question->comparison ? new_in_subgraph(question->comparison->is_new, question->graph, part) : NULL;
	(question->settings->format == EXPORT_DOT ? write_dot : write_gml)(out, part, is_new);
	return (fflush(out) == 0 && !ferror(out)) || fail_errno(err, "cannot write %s", path ? path : "the graph");
}

static bool write_graph_file(const char *path, const struct graph *part, struct error *err)
{
	AUTO_CLOSE int fd = create_owner_only_file(path, err);
	return fd >= 0 && graph_write(part, fd, err);
}

bool verb_export(const struct question *question, struct error *err)
{
	const struct settings *settings = question->settings;
	bool is_graph_file = settings->format == EXPORT_GRAPH;
	AUTO(graph_deinit) struct graph part = { 0 };
	if (!question_subgraph(question, is_graph_file, &part, err))
		return false;
	if (part.object_count == question->graph->object_count)
		memcpy(part.figures, question->graph->figures, sizeof part.figures);
	if (!(is_graph_file ? write_graph_file(settings->output_path, &part, err)
			    : write_drawing(question, &part, err)))
		return false;
	if (!settings->output_path)
		return true;
	json_unsigned(&question->out->json, "count", part.object_count);
	json_unsigned(&question->out->json, "references", part.edges.count);
	output_line(question->out, "Wrote %s and %s to %s.", format_amount(part.object_count, object_noun(&part)).text,
		    format_amount(part.edges.count, "reference").text, settings->output_path);
	return true;
}
