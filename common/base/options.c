#include "common/base/options.h"

#include <string.h>

#include "common/base/macros.h"
#include "common/base/units.h"

enum { HELP_COLUMN = 32 };

static bool store_flag(const struct option_value *value, UNUSED struct error *err)
{
	return *(bool *)value->field = true;
}

static bool store_text(const struct option_value *value, UNUSED struct error *err)
{
	*(const char **)value->field = value->text;
	return true;
}

static bool store_number(const struct option_value *value, UNUSED struct error *err)
{
	return parse_number(value->text, value->field);
}

const struct option_type option_flag = { .store = store_flag }, option_text = { VALUE_NEEDED, .store = store_text },
			 option_number = { VALUE_NEEDED, store_number, .expects = "a number" };

bool option_store_word(const struct option_value *value, UNUSED struct error *err)
{
	unsigned *position = value->field;
	for (*position = 0; value->type->words[*position]; ++*position)
		if (strcmp(value->text, value->type->words[*position]) == 0)
			return true;
	return false;
}

static bool find_name(struct option_parser *parser, const char *name, size_t length, struct error *err)
{
	bool ambiguous = false;
	for (const struct option_spec *spec = parser->table; spec->help; spec++) {
		if (!spec->name || strncmp(spec->name, name, length) != 0)
			continue;
		/* Two names for one option are no ambiguity. */
		ambiguous |= parser->option &&
			     (parser->option->field != spec->field || parser->option->group != spec->group);
		parser->option = spec;
		if (!spec->name[length])
			return true;
	}
	return (parser->option && !ambiguous) ||
	       fail(err, "%s option --%.*s", ambiguous ? "ambiguous" : "unknown", (int)length, name);
}

static bool store_value(struct option_parser *parser, const char *value, struct error *err)
{
	const char *name = parser->option->name, *next = *parser->next;
	const struct option_type *type = parser->option->type;
	if (!value && next && (type->value == VALUE_NEEDED || (type->is_value && type->is_value(next))))
		value = *parser->next++;
	if (value ? type->value == VALUE_NONE : type->value == VALUE_NEEDED)
		return fail(err, "--%s %s", name, value ? "takes no value" : "needs a value");
	if (type->store(&(struct option_value){ value, (char *)parser->values + parser->option->field, type }, err))
		return true;
	return type->expects && fail(err, "--%s takes %s, not '%s'", name, type->expects, value);
}

static bool take_letter(struct option_parser *parser, const char *letter, struct error *err)
{
	const struct option_spec *spec = parser->table;
	while (spec->help && spec->letter != *letter)
		spec++;
	if (!spec->help)
		return fail(err, "unknown option -%c", *letter);
	parser->option = spec;
	const char *rest = letter[1] ? letter + 1 : NULL;
	bool takes_value = spec->type->value != VALUE_NONE;
	parser->joined_letters = takes_value ? NULL : rest;
	return store_value(parser, takes_value && rest ? rest + (*rest == '=') : NULL, err);
}

bool option_next(struct option_parser *parser, struct error *err)
{
	parser->option = NULL;
	parser->operand = NULL;
	if (parser->joined_letters)
		return take_letter(parser, parser->joined_letters, err);
	if (!parser->options_ended && *parser->next && strcmp(*parser->next, "--") == 0) {
		parser->options_ended = true;
		parser->next++;
	}
	if (!*parser->next)
		return true;
	const char *word = *parser->next++;
	if (parser->options_ended || word[0] != '-' || !word[1]) {
		parser->operand = word;
		return true;
	}
	if (word[1] != '-')
		return take_letter(parser, word + 1, err);
	size_t length = strcspn(word += 2, "=");
	return find_name(parser, word, length, err) &&
	       store_value(parser, word[length] ? word + length + 1 : NULL, err);
}

void options_print(FILE *out, const struct option_spec *table)
{
	for (const struct option_spec *spec = table; spec->help; spec++) {
		if (!spec->name) {
			fprintf(out, "\n%s\n", spec->help);
			continue;
		}
		int width = spec->letter ? fprintf(out, "  -%c, ", spec->letter) : fprintf(out, "      ");
		width += fprintf(out, "--%s%s", spec->name, spec->value_name);
		if (width < HELP_COLUMN - 1)
			fprintf(out, "%*s%s\n", HELP_COLUMN - width, "", spec->help);
		else
			fprintf(out, "\n%*s%s\n", HELP_COLUMN, "", spec->help);
	}
}

bool options_answer(const char *command, bool help, bool version, void (*print_help)(FILE *out))
{
	if (help)
		print_help(stdout);
	else if (version)
		printf("%s " HEAPTRACK_VERSION "\n", command);
	return help || version;
}
