#include "analyze/graph/command.h"

#include <limits.h>
#include <string.h>

#include "common/base/macros.h"
#include "common/base/options.h"
#include "common/base/units.h"

enum { DEFAULT_LIMIT = 20 };
enum {
	QUERY = OPTIONS_CHOICE | OPTIONS_LIMIT | OPTIONS_JSON,
	SUBGRAPH = OPTIONS_CHOICE | OPTIONS_SINCE | OPTIONS_SUBGRAPH
};

static const struct verb verbs[] = {
	{ "snapshot", "PID -o FILE", NULL, "save the graph of a running process's glibc heap", ACTION_SNAPSHOT,
	  .options = OPTIONS_SNAPSHOT | OPTIONS_OUTPUT | OPTIONS_JSON },
	{ "stats", "FILE", "", "count and bytes by class, type or site", .answer = verb_stats,
	  .options = QUERY | OPTIONS_SINCE | OPTIONS_KEY },
	{ "list", "FILE [OBJECTS]", "[OBJECTS]", "objects with their contents and references, largest first",
	  .answer = verb_list, .options = QUERY | OPTIONS_SINCE },
	{ "roots", "FILE", "", "what globals, stacks and registers point to", .answer = verb_roots,
	  .options = QUERY | OPTIONS_SINCE },
	{ "leaks", "FILE", "", "what no root reaches", .answer = verb_leaks,
	  .options = QUERY | OPTIONS_SINCE | OPTIONS_KEY },
	{ "why", "FILE OBJECTS", "OBJECTS", "who refers to them, by which paths or lost cycles", .answer = verb_why,
	  .options = QUERY | OPTIONS_SINCE, .needs_choice = true },
	{ "retained", "FILE", "", "the largest holders", .answer = verb_retained,
	  .options = QUERY | OPTIONS_SINCE | OPTIONS_KEY },
	{ "diff", "BEFORE AFTER", "BEFORE", "what is new since an earlier file", .answer = verb_diff,
	  .options = QUERY | OPTIONS_KEY, .compares = true },
	{ "border", "BEFORE AFTER", "BEFORE", "the old objects that keep new ones alive", .answer = verb_border,
	  .options = QUERY, .compares = true },
	{ "export", "FILE [OBJECTS]", "[OBJECTS]", "write a subgraph as GML, DOT or a graph file",
	  .answer = verb_export, .options = SUBGRAPH | OPTIONS_EXPORT | OPTIONS_OUTPUT | OPTIONS_JSON },
	{ "shell", "FILE", NULL, "load once, then ask at a prompt", ACTION_SHELL, .options = 0 },
	{ "narrow", NULL, "OBJECTS", "go on with only a subgraph", ACTION_NARROW, .options = SUBGRAPH,
	  .needs_choice = true },
};

/* In the order of their enums. */
static const char *const key_names[] = { "class", "type", "site", NULL };
static const char *const format_names[] = { "gml", "dot", "graph", NULL };
static const char *const neighbour_names[] = { "paths", "holders", "reachable", "retained", "nothing", NULL };

static bool store_neighbours(const struct option_value *value, struct error *err)
{
	unsigned position;
	bool known = option_store_word(&(struct option_value){ value->text, &position, value->type }, err);
	*(unsigned *)value->field |= 1U << position;
	return known;
}

static const struct option_type as_key = { VALUE_NEEDED, option_store_word, "class, type or site", .words = key_names };
static const struct option_type as_format = { VALUE_NEEDED, option_store_word, "gml, dot or graph",
					      .words = format_names };
static const struct option_type as_neighbours = { VALUE_NEEDED, store_neighbours,
						  "paths, holders, reachable, retained or nothing",
						  .words = neighbour_names };

#define OPTION_VALUES struct command

static const struct option_spec table[] = {
	{ .help = "OBJECTS is a class, a pattern with * and ?, or an address. Every verb can be limited by it and by:" },
	OPTION(0, "type", " PATTERN", option_text, settings.criteria.type, "only objects of this type",
	       .group = OPTIONS_CHOICE),
	OPTION(0, "site", " PATTERN", option_text, settings.criteria.site, "only objects that were allocated there",
	       .group = OPTIONS_CHOICE),
	OPTION(0, "lost", "", option_flag, settings.criteria.lost, "only what no root reaches",
	       .group = OPTIONS_CHOICE),
	OPTION(0, "since", " BEFORE", option_text, before_path, "only what is new since an earlier file",
	       .group = OPTIONS_SINCE),
	{ .help = "Output:" },
	OPTION(0, "by", " class|type|site", as_key, settings.key, "how stats, leaks, diff and retained group",
	       .group = OPTIONS_KEY),
	OPTION('n', "limit", " N", option_number, limit, "rows in each table (default 20; 0 for all)",
	       .group = OPTIONS_LIMIT),
	OPTION(0, "json", "", option_flag, json, "one JSON object", .group = OPTIONS_JSON),
	{ .help = "Subgraphs:" },
	OPTION(0, "with", " WHAT", as_neighbours, settings.neighbours,
	       "add the objects' paths (default), holders, reachable, retained or nothing", .group = OPTIONS_SUBGRAPH),
	OPTION(0, "depth", " N", option_number, settings.depth,
	       "how many steps holders and reachable go (default: all)", .group = OPTIONS_SUBGRAPH),
	OPTION(0, "collapse", "", option_flag, settings.collapse,
	       "leave out containers and VM internals, keeping the references through them", .group = OPTIONS_SUBGRAPH),
	OPTION(0, "mark-new", " BEFORE", option_text, before_path, "mark what is new since an earlier file",
	       .group = OPTIONS_EXPORT),
	OPTION('o', "output", " FILE", option_text, settings.output_path, "a name that ends in .gml, .dot or .graph",
	       .group = OPTIONS_OUTPUT),
	OPTION(0, "format", " gml|dot|graph", as_format, settings.format, "for any other name",
	       .group = OPTIONS_EXPORT),
	{ .help = "Snapshots:" },
	OPTION(0, "ruby", "", option_flag, ruby, "save a running Ruby's heap dump instead", .group = OPTIONS_SNAPSHOT),
	OPTION(0, "trace-allocations", "", option_flag, trace_allocations,
	       "with --ruby: turn on allocation tracing, for sites and exact diffs", .group = OPTIONS_SNAPSHOT),
	{ .help = "Other:" },
	OPTION('h', "help", "", option_flag, help, "print this help"),
	OPTION(0, "version", "", option_flag, version, "print the version"),
	{ 0 },
};

void command_print_help(FILE *out, bool at_prompt)
{
	enum { VERB_COLUMNS = 29 };
	if (!at_prompt)
		fputs("Usage: heaptrack-graph VERB FILE [OBJECTS] [OPTION]...\n"
		      "Shows what is in a heap, what is lost, and what holds the rest. FILE is a graph file (from `snapshot` or\n"
		      "`heaptrack --graph`), a core file, or a Ruby heap dump, plain or compressed.\n"
		      "\n",
		      out);
	for (const struct verb *verb = verbs; verb < verbs + ARRAY_LENGTH(verbs); verb++) {
		const char *operands = at_prompt ? verb->prompt_operands : verb->operands;
		if (operands)
			fprintf(out, "  %s %-*s%s\n", verb->name, VERB_COLUMNS - (int)strlen(verb->name), operands,
				verb->help);
	}
	if (at_prompt)
		fprintf(out, "  %-*s undo the last narrow\n  quit\n", VERB_COLUMNS, "back");
	options_print(out, table);
	if (!at_prompt)
		fputs("\n"
		      "Examples:\n"
		      "  heaptrack-graph snapshot 1234 -o heap.graph && heaptrack-graph leaks heap.graph\n"
		      "  heaptrack-graph retained core.1234\n"
		      "  heaptrack-graph border before.json after.json\n"
		      "  heaptrack-graph why after.json Message\n"
		      "  heaptrack-graph export after.json Message --collapse -o messages.gml\n",
		      out);
}

struct parser {
	struct command *command;
	bool given[ARRAY_LENGTH(table)];
	unsigned given_groups;
	bool has_format;
	/* The verb, two files, the objects, one too many, and NULL. */
	const char *operands[6];
	struct error *err;
};

static bool read_words(struct parser *parser, char **words)
{
	struct option_parser options = { table, parser->command, .next = words };
	for (size_t count = 0; option_next(&options, parser->err);) {
		if (options.option) {
			parser->given[options.option - table] = true;
			parser->given_groups |= options.option->group;
			parser->has_format |= options.option->type == &as_format;
		} else if (!options.operand) {
			return true;
		} else if (count + 1 < ARRAY_LENGTH(parser->operands)) {
			parser->operands[count++] = options.operand;
		}
	}
	return false;
}

static bool find_verb(struct parser *parser, const char *name, bool at_prompt)
{
	for (const struct verb *verb = verbs; verb < verbs + ARRAY_LENGTH(verbs); verb++) {
		if (strcmp(verb->name, name) != 0 || !(at_prompt ? verb->prompt_operands : verb->operands))
			continue;
		parser->command->verb = verb;
		for (size_t i = 0; i < ARRAY_LENGTH(table); i++)
			if (parser->given[i] && (table[i].group & ~verb->options))
				return fail(parser->err, "%s does not take --%s", name, table[i].name);
		return true;
	}
	return fail(parser->err, "unknown verb '%s'", name);
}

static bool take_process(struct command *command, const char *word, struct error *err)
{
	uint64_t pid;
	if (!word || !parse_number(word, &pid) || !pid || pid > INT_MAX)
		return fail(err, "snapshot needs a process id; other verbs read a core file directly");
	command->pid = (pid_t)pid;
	if (command->trace_allocations && !command->ruby)
		return fail(err, "--trace-allocations needs --ruby");
	return true;
}

/* The words end with NULL. */
static bool take_operands(struct command *command, const char **words, bool at_prompt, struct error *err)
{
	const struct verb *verb = command->verb;
	if (verb->action == ACTION_SNAPSHOT) {
		if (!take_process(command, *words++, err))
			return false;
	} else {
		if (verb->compares && *words)
			command->before_path = *words++;
		if (!at_prompt && *words)
			command->path = *words++;
		if (verb->compares && (!command->before_path || (!at_prompt && !command->path)))
			return fail(err, "%s needs %s", verb->name,
				    at_prompt ? "the earlier file" : "two files, the earlier first");
		if (!at_prompt && !command->path)
			return fail(err, "%s needs a file", verb->name);
	}
	command->settings.only_new |= verb->compares;
	if ((verb->options & OPTIONS_CHOICE) && *words)
		command->settings.criteria.class_or_address = *words++;
	struct criteria *criteria = &command->settings.criteria;
	criteria->names_class_too = (verb->needs_choice || (verb->options & OPTIONS_SUBGRAPH)) && !criteria->type &&
				    !criteria->site && !criteria->lost;
	if (verb->needs_choice && !criteria_are_set(criteria) && !command->settings.only_new)
		return fail(err, "%s needs a class or an address", verb->name);
	return !*words || fail(err, "unexpected '%s'", *words);
}

static bool settle_export(struct parser *parser)
{
	struct settings *settings = &parser->command->settings;
	if (settings->output_path && strcmp(settings->output_path, "-") == 0)
		settings->output_path = NULL;
	const char *ending = settings->output_path ? strrchr(settings->output_path, '.') : ".dot";
	if (!parser->has_format && ending && (strcmp(ending, ".dot") == 0 || strcmp(ending, ".gv") == 0))
		settings->format = EXPORT_DOT;
	else if (!parser->has_format && ending && strcmp(ending, ".gml") == 0)
		settings->format = EXPORT_GML;
	else if (!parser->has_format && ending && strcmp(ending, ".graph") == 0)
		settings->format = EXPORT_GRAPH;
	else if (!parser->has_format)
		return fail(parser->err, "name the file .gml, .dot or .graph, or give --format");
	if (!settings->output_path && (settings->format == EXPORT_GRAPH || parser->command->json))
		return fail(parser->err, "%s needs -o FILE",
			    parser->command->json ? "export --json" : "--format graph");
	return true;
}

bool command_parse(struct command *command, int count, char **words, bool at_prompt, struct error *err)
{
	*command = (struct command){ .limit = DEFAULT_LIMIT, .settings.depth = UINT64_MAX };
	struct parser parser = { .command = command, .err = err };
	if (!read_words(&parser, words + MIN(count, 1)))
		return false;
	const char *verb = parser.operands[0];
	command->help |= verb && strcmp(verb, "help") == 0;
	if (command->help || command->version)
		return true;
	if (!verb)
		return fail(err, "a verb is needed, such as stats, leaks or why");
	struct settings *settings = &command->settings;
	settings->has_key = parser.given_groups & OPTIONS_KEY;
	settings->only_new = parser.given_groups & OPTIONS_SINCE;
	settings->item_limit = command->limit ?: SIZE_MAX;
	settings->group_limit =
		command->json && !(parser.given_groups & OPTIONS_LIMIT) ? SIZE_MAX : settings->item_limit;
	if (!find_verb(&parser, verb, at_prompt) || !take_operands(command, parser.operands + 1, at_prompt, err))
		return false;
	return !(command->verb->options & OPTIONS_EXPORT) || settle_export(&parser);
}
