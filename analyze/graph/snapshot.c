#include "analyze/graph/snapshot.h"

#include "analyze/graph/sources/load.h"
#include "analyze/graph/workspace.h"
#include "analyze/ruby_snapshot/ruby_snapshot.h"
#include "common/base/cleanup.h"
#include "common/base/units.h"
#include "common/heap/graph_file.h"

static bool snapshot_heap(pid_t pid, const char *path, struct output *out, struct error *err)
{
	AUTO(graph_deinit) struct graph graph = { 0 };
	uint64_t stopped_ms;
	if (!graph_from_process(&graph, pid, &stopped_ms, err))
		return false;
	AUTO_CLOSE int fd = create_owner_only_file(path, err);
	if (fd < 0 || !graph_write(&graph, fd, err))
		return false;
	for (size_t i = 0; i < graph.notes.count; i++)
		if (graph.notes.items[i].warning)
			report_problem("warning: ", graph_text(&graph, graph.notes.items[i].text));
	json_open(&out->json, NULL, '{');
	json_text(&out->json, "file", path);
	json_unsigned(&out->json, "count", graph.object_count);
	json_unsigned(&out->json, "stopped_ms", stopped_ms);
	output_line(out, "Saved %s to %s. The process was stopped for %s.",
		    format_amount(graph.object_count, graph_has_python_objects(&graph) ? "object" : "block").text, path,
		    format_duration(stopped_ms).text);
	output_heap_usage(out, &graph);
	json_close(&out->json, '}');
	return true;
}

static bool snapshot_ruby(const struct command *command, const char *path, struct output *out, struct error *err)
{
	if (!ruby_snapshot(command->pid, path, command->trace_allocations, err))
		return false;
	json_open(&out->json, NULL, '{');
	json_text(&out->json, "file", path);
	json_close(&out->json, '}');
	output_line(out, "Saved Ruby's heap dump to %s.%s", path,
		    command->trace_allocations ? " Objects made from now on have sites and generations." : "");
	return true;
}

bool snapshot_run(const struct command *command, struct error *err)
{
	AUTO_FREE char *default_path = must_format("heap.%d.%s", command->pid, command->ruby ? "json" : "graph");
	const char *path = command->settings.output_path ? command->settings.output_path : default_path;
	struct output out = output_to(stdout, command->json);
	if (!(command->ruby ? snapshot_ruby(command, path, &out, err) : snapshot_heap(command->pid, path, &out, err)))
		return false;
	if (command->json)
		putchar('\n');
	return true;
}
