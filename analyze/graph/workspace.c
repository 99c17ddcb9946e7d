#include "analyze/graph/workspace.h"

#include <string.h>

#include "analyze/graph/queries/census.h"
#include "analyze/graph/sources/load.h"
#include "common/base/cleanup.h"
#include "common/base/messages.h"
#include "common/base/units.h"

void workspace_deinit(struct workspace *workspace)
{
	for (size_t i = 0; i < workspace->graphs.count; i++)
		graph_deinit(&workspace->graphs.items[i]);
	free(workspace->graphs.items);
	graph_deinit(&workspace->before);
	free(workspace->before_path);
	*workspace = (struct workspace){ 0 };
}

void report_problem(const char *prefix, const char *text)
{
	fflush(stdout);
	say_as("heaptrack-graph", "%s%s", prefix, text);
}

static bool load_and_warn(struct graph *graph, const char *path, struct error *err)
{
	if (!graph_load(graph, path, err))
		return false;
	for (size_t i = 0; i < graph->notes.count; i++) {
		if (graph->notes.items[i].warning) {
			AUTO_FREE char *text =
				must_format("%s: %s", path, graph_text(graph, graph->notes.items[i].text));
			report_problem("warning: ", text);
		}
	}
	return true;
}

bool workspace_load(struct workspace *workspace, const char *path, struct error *err)
{
	struct graph *graph = ARRAY_APPEND(&workspace->graphs);
	*graph = (struct graph){ 0 };
	return load_and_warn(graph, path, err);
}

static bool load_before(struct workspace *workspace, const char *path, struct error *err)
{
	if (workspace->before_path && strcmp(workspace->before_path, path) == 0)
		return true;
	free(TAKE(workspace->before_path));
	graph_deinit(&workspace->before);
	if (!load_and_warn(&workspace->before, path, err))
		return false;
	if ((workspace->before.source == SOURCE_RUBY) != (workspace->graphs.items[0].source == SOURCE_RUBY))
		return fail(err, "a Ruby heap dump and a graph of blocks cannot be compared");
	workspace->before_path = must_strdup(path);
	return true;
}

static void write_notes(struct output *out, const struct graph *graph, bool warnings)
{
	for (size_t i = 0; graph && i < graph->notes.count; i++)
		if (graph->notes.items[i].warning == warnings)
			json_text(&out->json, NULL, graph_text(graph, graph->notes.items[i].text));
}

static bool answer(const struct command *command, struct question *question, struct error *err)
{
	static const char *const sources[SOURCE_COUNT] = { "recording", "process", "core", "ruby" };
	/* An export can fail, and half an object would be worse than none. */
	AUTO_FREE char *held = NULL;
	size_t held_length = 0;
	bool hold = command->json && command->settings.output_path;
	struct output out = output_to(hold ? open_memstream(&held, &held_length) : stdout, command->json);
	if (!out.file)
		out_of_memory();
	question->out = &out;
	json_open(&out.json, NULL, '{');
	json_text(&out.json, "source", sources[question->graph->source]);
	bool answered = command->verb->answer(question, err);
	json_unsigned(&out.json, "skipped_lines",
		      question->graph->skipped_lines + (question->before ? question->before->skipped_lines : 0));
	json_open(&out.json, "warnings", '[');
	write_notes(&out, question->before, true);
	write_notes(&out, question->graph, true);
	if (question->comparison && question->comparison->warning)
		json_text(&out.json, NULL, question->comparison->warning);
	json_close(&out.json, ']');
	json_open(&out.json, "notes", '[');
	write_notes(&out, question->graph, false);
	json_close(&out.json, ']');
	json_close(&out.json, '}');
	if (command->json)
		putc('\n', out.file);
	if (hold && fclose(out.file) == 0 && answered)
		fputs(held, stdout);
	question->out = NULL;
	return answered;
}

static bool narrow(struct workspace *workspace, const struct question *question, struct error *err)
{
	struct graph part = { 0 };
	if (!question_subgraph(question, true, &part, err)) {
		graph_deinit(&part);
		return false;
	}
	printf("Narrowed to %s; `back` undoes it.\n", format_amount(part.object_count, object_noun(&part)).text);
	*ARRAY_APPEND(&workspace->graphs) = part;
	return true;
}

/* The largest classes with the text in their names, in quotes. NULL if there are none, or if it is a whole name. */
static char *similar_classes(const struct graph *graph, const char *text)
{
	enum { MOST_NAMES = 3 };
	AUTO_FREE bool *all = select_objects(graph, &(struct criteria){ 0 });
	AUTO(census_deinit) struct census census = { 0 };
	census_add(&census, 0, graph, all, BY_CLASS);
	if (string_table_find(&census.names, text, strlen(text)))
		return NULL;
	census_sort(&census);
	struct buffer names = { 0 };
	for (size_t i = 0, count = 0; i < census.rows.count && count < MOST_NAMES; i++)
		if (strstr(census.rows.items[i].name, text))
			buffer_printf(&names, "%s'%s'", count++ ? ", " : "", census.rows.items[i].name);
	return names.bytes;
}

static bool has_class(const struct graph *graph, const char *name)
{
	AUTO_FREE bool *selected = select_objects(graph, &(struct criteria){ .class_or_address = name });
	return memchr(selected, true, graph->object_count);
}

/* For the verbs that count, no match is an answer. The others would have nothing to work on. */
static bool check_choice(const struct command *command, const struct graph *graph, const struct graph *before,
			 const bool *selected, struct error *err)
{
	const char *wanted = command->settings.criteria.class_or_address;
	bool needs_objects = command->verb->needs_choice || (command->verb->options & OPTIONS_SUBGRAPH);
	if (!wanted || memchr(selected, true, graph->object_count))
		return true;
	if (!needs_objects && before && has_class(before, wanted))
		return true;
	AUTO_FREE char *similar = similar_classes(graph, wanted);
	if (similar) {
		error_set(err, "no %s has the class '%s', but '*%s*' matches %s", object_noun(graph), wanted, wanted,
			  similar);
		if (!needs_objects)
			report_problem("warning: ", err->text);
	} else if (needs_objects) {
		error_set(
			err,
			"no %s matches '%s': `stats --by class` lists the classes, and '*part*' matches part of a name",
			object_noun(graph), wanted);
	}
	return !needs_objects;
}

bool workspace_run(struct workspace *workspace, const struct command *command, struct error *err)
{
	const struct graph *graph = &workspace->graphs.items[workspace->graphs.count - 1];
	AUTO_FREE bool *selected = select_objects(graph, &command->settings.criteria);
	if (command->before_path && !load_before(workspace, command->before_path, err))
		return false;
	if (!check_choice(command, graph, command->before_path ? &workspace->before : NULL, selected, err))
		return false;
	struct question question = { .settings = &command->settings, .graph = graph, .selected = selected };
	AUTO(comparison_deinit) struct comparison comparison = { 0 };
	if (command->before_path) {
		comparison_init(&comparison, &workspace->before, &workspace->graphs.items[0]);
		/* What a narrowing left out is not gone. */
		AUTO_FREE bool *new_in_whole = comparison.is_new;
		comparison.is_new = new_in_subgraph(new_in_whole, &workspace->graphs.items[0], graph);
		if (comparison.warning)
			report_problem("warning: ", comparison.warning);
		question.before = &workspace->before;
		question.comparison = &comparison;
		for (uint32_t node = 0; command->settings.only_new && node < graph->object_count; node++)
			selected[node] &= comparison.is_new[node];
	}
	return command->verb->action == ACTION_NARROW ? narrow(workspace, &question, err)
						      : answer(command, &question, err);
}

bool workspace_back(struct workspace *workspace)
{
	if (workspace->graphs.count < 2)
		return false;
	graph_deinit(&workspace->graphs.items[--workspace->graphs.count]);
	return true;
}
