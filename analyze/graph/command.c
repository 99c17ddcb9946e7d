#include "analyze/graph/command.h"

#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/cleanup.h"

enum { DEFAULT_LIMIT = 20 };
enum {
	QUERY = OPTIONS_CHOICE | OPTIONS_LIMIT | OPTIONS_JSON,
	SUBGRAPH = OPTIONS_CHOICE | OPTIONS_SINCE | OPTIONS_SUBGRAPH
};

static const struct verb verbs[] = {
	{ "stats", .answer = verb_stats, .options = QUERY | OPTIONS_SINCE | OPTIONS_KEY },
	{ "list", .answer = verb_list, .options = QUERY | OPTIONS_SINCE },
	{ "roots", .answer = verb_roots, .options = QUERY | OPTIONS_SINCE },
	{ "leaks", .answer = verb_leaks, .options = QUERY | OPTIONS_SINCE | OPTIONS_KEY },
	{ "why", .answer = verb_why, .options = QUERY | OPTIONS_SINCE, .needs_choice = true },
	{ "retained", .answer = verb_retained, .options = QUERY | OPTIONS_SINCE | OPTIONS_KEY },
	{ "diff", .answer = verb_diff, .options = QUERY | OPTIONS_KEY, .compares = true },
	{ "border", .answer = verb_border, .options = QUERY, .compares = true },
	{ "export", .answer = verb_export, .options = SUBGRAPH | OPTIONS_EXPORT | OPTIONS_OUTPUT | OPTIONS_JSON },
	{ "snapshot", ACTION_SNAPSHOT, .options = OPTIONS_SNAPSHOT | OPTIONS_OUTPUT | OPTIONS_JSON },
	{ "shell", ACTION_SHELL, .options = 0 },
	{ "narrow", ACTION_NARROW, .options = SUBGRAPH, .needs_choice = true },
};

enum {
	BY = 256,
	COLLAPSE,
	DEPTH,
	FORMAT,
	JSON,
	LOST,
	MARK_NEW,
	RUBY,
	SINCE,
	SITE,
	TRACE_ALLOCATIONS,
	TYPE,
	VERSION,
	WITH
};

static const struct {
	struct option option;
	unsigned group;
} options[] = {
	{ { "by", required_argument, NULL, BY }, OPTIONS_KEY },
	{ { "collapse", no_argument, NULL, COLLAPSE }, OPTIONS_SUBGRAPH },
	{ { "depth", required_argument, NULL, DEPTH }, OPTIONS_SUBGRAPH },
	{ { "format", required_argument, NULL, FORMAT }, OPTIONS_EXPORT },
	{ { "help", no_argument, NULL, 'h' }, 0 },
	{ { "json", no_argument, NULL, JSON }, OPTIONS_JSON },
	{ { "limit", required_argument, NULL, 'n' }, OPTIONS_LIMIT },
	{ { "lost", no_argument, NULL, LOST }, OPTIONS_CHOICE },
	{ { "mark-new", required_argument, NULL, MARK_NEW }, OPTIONS_EXPORT },
	{ { "output", required_argument, NULL, 'o' }, OPTIONS_OUTPUT },
	{ { "ruby", no_argument, NULL, RUBY }, OPTIONS_SNAPSHOT },
	{ { "since", required_argument, NULL, SINCE }, OPTIONS_SINCE },
	{ { "site", required_argument, NULL, SITE }, OPTIONS_CHOICE },
	{ { "trace-allocations", no_argument, NULL, TRACE_ALLOCATIONS }, OPTIONS_SNAPSHOT },
	{ { "type", required_argument, NULL, TYPE }, OPTIONS_CHOICE },
	{ { "version", no_argument, NULL, VERSION }, 0 },
	{ { "with", required_argument, NULL, WITH }, OPTIONS_SUBGRAPH },
};

/* In the order of their enums. */
static const char *const key_names[] = { "class", "type", "site", NULL };
static const char *const format_names[] = { "gml", "dot", "graph", NULL };
static const char *const neighbour_names[] = { "paths", "holders", "reachable", "retained", "nothing", NULL };

struct parser {
	struct command *command;
	bool given[ARRAY_LENGTH(options)];
	bool has_limit, has_format;
	struct error *err;
};

static bool parse_choice(const char *option, const char *const *names, unsigned *index, struct error *err)
{
	AUTO(buffer_deinit) struct buffer list = { 0 };
	for (*index = 0; names[*index]; ++*index) {
		if (strcmp(optarg, names[*index]) == 0)
			return true;
		buffer_printf(&list, "%s%s", !*index ? "" : names[*index + 1] ? ", " : " or ", names[*index]);
	}
	return fail(err, "--%s takes %s, not '%s'", option, list.bytes, optarg);
}

static bool parse_count(const char *text, uint64_t *count)
{
	char *end;
	errno = 0;
	*count = strtoull(text, &end, 10);
	return *text >= '0' && *text <= '9' && !*end && !errno;
}

static bool apply_valued_option(struct parser *parser, const struct option *option)
{
	struct settings *settings = &parser->command->settings;
	unsigned index;
	uint64_t count;
	switch (option->val) {
	case BY:
		settings->has_key = parse_choice(option->name, key_names, &index, parser->err);
		settings->key = index;
		return settings->has_key;
	case FORMAT:
		parser->has_format = parse_choice(option->name, format_names, &index, parser->err);
		settings->format = index;
		return parser->has_format;
	case WITH:
		if (!parse_choice(option->name, neighbour_names, &index, parser->err))
			return false;
		settings->neighbours |= 1U << index;
		return true;
	default:
		if (!parse_count(optarg, &count))
			return fail(parser->err, "--%s takes a number, not '%s'", option->name, optarg);
		if (option->val == DEPTH) {
			settings->depth = count;
		} else {
			settings->item_limit = settings->group_limit = count ? count : SIZE_MAX;
			parser->has_limit = true;
		}
		return true;
	}
}

static bool apply_option(struct parser *parser, const struct option *option)
{
	struct command *command = parser->command;
	struct settings *settings = &command->settings;
	const struct {
		int code;
		bool *flag;
		const char **text;
	} simple[] = {
		{ 'h', &command->help, NULL },
		{ VERSION, &command->version, NULL },
		{ JSON, &command->json, NULL },
		{ RUBY, &command->ruby, NULL },
		{ TRACE_ALLOCATIONS, &command->trace_allocations, NULL },
		{ COLLAPSE, &settings->collapse, NULL },
		{ LOST, &settings->criteria.lost, NULL },
		{ SINCE, &settings->only_new, &command->before_path },
		{ MARK_NEW, NULL, &command->before_path },
		{ SITE, NULL, &settings->criteria.site },
		{ TYPE, NULL, &settings->criteria.type },
		{ 'o', NULL, &settings->output_path },
	};
	for (size_t i = 0; i < ARRAY_LENGTH(simple); i++) {
		if (simple[i].code != option->val)
			continue;
		if (simple[i].flag)
			*simple[i].flag = true;
		if (simple[i].text)
			*simple[i].text = optarg;
		return true;
	}
	return apply_valued_option(parser, option);
}

static bool parse_options(struct parser *parser, int count, char **words)
{
	struct option table[ARRAY_LENGTH(options) + 1] = { 0 };
	for (size_t i = 0; i < ARRAY_LENGTH(options); i++)
		table[i] = options[i].option;
	optind = 0;
	for (int code; (code = getopt_long(count, words, ":hn:o:", table, NULL)) != -1;) {
		if (code == ':')
			return fail(parser->err, "%s needs a value", words[optind - 1]);
		size_t index = 0;
		while (index < ARRAY_LENGTH(options) && table[index].val != code)
			index++;
		if (index == ARRAY_LENGTH(options) && optopt > 0 && optopt < BY)
			return fail(parser->err, "unknown option -%c", optopt);
		if (index == ARRAY_LENGTH(options))
			return fail(parser->err, "unknown option %s", words[optind - 1]);
		parser->given[index] = true;
		if (!apply_option(parser, &table[index]))
			return false;
	}
	return true;
}

static bool find_verb(struct parser *parser, const char *name, bool at_prompt)
{
	for (const struct verb *verb = verbs; verb < verbs + ARRAY_LENGTH(verbs); verb++) {
		if (strcmp(verb->name, name) != 0 ||
		    (verb->action != ACTION_ANSWER && at_prompt != (verb->action == ACTION_NARROW)))
			continue;
		parser->command->verb = verb;
		for (size_t i = 0; i < ARRAY_LENGTH(options); i++)
			if (parser->given[i] && (options[i].group & ~verb->options))
				return fail(parser->err, "%s does not take --%s", name, options[i].option.name);
		return true;
	}
	return fail(parser->err, "unknown verb '%s'", name);
}

static bool take_process(struct command *command, const char *word, struct error *err)
{
	uint64_t pid;
	if (!word || !parse_count(word, &pid) || !pid || pid > INT_MAX)
		return fail(err, "snapshot needs a process id; other verbs read a core file directly");
	command->pid = (pid_t)pid;
	if (command->trace_allocations && !command->ruby)
		return fail(err, "--trace-allocations needs --ruby");
	return true;
}

/* The words end with NULL. */
static bool take_operands(struct command *command, char **words, bool at_prompt, struct error *err)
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
		command->settings.criteria.subject = *words++;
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
	*command = (struct command){
		.settings = { .item_limit = DEFAULT_LIMIT, .group_limit = DEFAULT_LIMIT, .depth = UINT64_MAX }
	};
	struct parser parser = { .command = command, .err = err };
	if (!parse_options(&parser, count, words))
		return false;
	command->help |= optind < count && strcmp(words[optind], "help") == 0;
	if (command->help || command->version)
		return true;
	if (optind >= count)
		return fail(err, "a verb is needed, such as stats, leaks or why");
	if (!find_verb(&parser, words[optind], at_prompt) ||
	    !take_operands(command, words + optind + 1, at_prompt, err))
		return false;
	if (command->json && !parser.has_limit)
		command->settings.group_limit = SIZE_MAX;
	return !(command->verb->options & OPTIONS_EXPORT) || settle_export(&parser);
}
