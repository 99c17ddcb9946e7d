/* Command lines. Each command has one table of its options, which drives both the parsing and --help. A test checks the
 * man pages and the completions against that help.
 *
 * The syntax is that of GNU programs: `--name VALUE`, `--name=VALUE`, `-n VALUE` and `-nVALUE`. A name may be shortened
 * while it stays unambiguous, letters without a value may be joined, and `--` ends the options. getopt_long() is not
 * used, because it cannot read the switches of KDE heaptrack, whose value is optional and yet a word of its own. */
#pragma once

#include <stddef.h>
#include <stdio.h>

#include "common/base/error.h"

/* An option's value, and where it is to be stored. */
struct option_value {
	const char *text; /* NULL if none was given. */
	void *field;
	const struct option_type *type;
};

struct option_type {
	enum { VALUE_NONE, VALUE_NEEDED, VALUE_OPTIONAL } value;
	/* On failure this sets the error, unless `expects` is given. */
	bool (*store)(const struct option_value *value, struct error *err);
	const char *expects;      /* Completes "--name takes ...". */
	const char *const *words; /* For option_store_word(); the last is NULL. */
	/* Whether the next word is the optional value. Without this, such a value must follow an equals sign. */
	bool (*is_value)(const char *word);
};

/* Sets a bool; borrows a `const char *`; reads a uint64_t. */
extern const struct option_type option_flag, option_text, option_number;

/* Stores the value's position among the type's words in an enum. */
bool option_store_word(const struct option_value *value, struct error *err);

/* A row with only `help` is a heading. A table ends with a zeroed row. */
struct option_spec {
	char letter;
	const char *name;
	const char *value_name; /* As the help shows it after the name, with its space or brackets. */
	const struct option_type *type;
	unsigned field; /* An offset in the parser's `values`. */
	unsigned group; /* For the command's own use. */
	const char *help;
};

/* A row, which ends with its help. Define OPTION_VALUES first, as the struct that `member` is in. */
#define OPTION(letter, name, value_name, type, member, ...) \
	{ \
		letter, name, value_name, &(type), offsetof(OPTION_VALUES, member), .help = __VA_ARGS__ \
	}

/* Ready when given its first three members. */
struct option_parser {
	const struct option_spec *table;
	void *values;
	char **next; /* The words that have not been read. The last is NULL. */
	/* What was read last: an option, or an operand. Both are NULL at the end. */
	const struct option_spec *option;
	const char *operand;
	const char *joined_letters;
	bool options_ended;
};

/* Reads one operand, or one option, whose value it stores. */
bool option_next(struct option_parser *parser, struct error *err);

void options_print(FILE *out, const struct option_spec *table);

/* Answers --help, or else --version, on standard output. Returns whether either was given. */
bool options_answer(const char *command, bool help, bool version, void (*print_help)(FILE *out));
