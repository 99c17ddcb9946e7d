/* Parses a command of heaptrack-graph, from the command line or from the shell's prompt. */
#pragma once

#include <sys/types.h>

#include "analyze/graph/verbs/verbs.h"

/* Each option belongs to one of these groups, and each verb lists the groups that it takes. */
enum option_group {
	OPTIONS_CHOICE = 1, /* A class or an address, --type, --site, --lost. */
	OPTIONS_SINCE = 2,
	OPTIONS_LIMIT = 4,
	OPTIONS_KEY = 8,
	OPTIONS_SUBGRAPH = 16,
	OPTIONS_EXPORT = 32,
	OPTIONS_OUTPUT = 64,
	OPTIONS_SNAPSHOT = 128,
	OPTIONS_JSON = 256,
};

struct verb {
	const char *name;
	const char *operands, *prompt_operands; /* For the help. NULL where the verb is not offered. */
	const char *help;
	enum { ACTION_ANSWER, ACTION_SNAPSHOT, ACTION_SHELL, ACTION_NARROW } action;
	verb_function *answer;
	unsigned options; /* enum option_group */
	bool compares, needs_choice;
};

/* Its strings are borrowed from the words. */
struct command {
	const struct verb *verb;
	bool help, version, json;
	uint64_t limit; /* As given; `settings` has what follows from it. */
	struct settings settings;
	const char *path;        /* NULL at the prompt. */
	const char *before_path; /* NULL unless an earlier graph is given. */

	pid_t pid;
	bool ruby, trace_allocations;
};

/* The first word is not used, as in argv. The last is followed by NULL. At the prompt, the graph is not among them. */
bool command_parse(struct command *command, int count, char **words, bool at_prompt, struct error *err);

void command_print_help(FILE *out, bool at_prompt);
