#include "common/symbols/code_name.h"

#include <ctype.h>

#include "common/format/file_format.h"

#define LIST(...) ((const char *const[]){ __VA_ARGS__, NULL })

static struct cursor text_of(const char *text)
{
	return cursor_over(text, strlen(text));
}

static bool skip_any(struct cursor *text, const char *const *prefixes)
{
	while (*prefixes && !cursor_skip(text, *prefixes))
		prefixes++;
	return *prefixes != NULL;
}

/* Takes ":123" off the end. Gives 0 if there is no such number. */
static uint32_t drop_last_number(struct cursor *text)
{
	enum { MOST_DIGITS = 9 };
	struct cursor digits = { text->end, text->end };
	while (digits.pos != text->pos && isdigit(digits.pos[-1]) && cursor_left(&digits) < MOST_DIGITS)
		digits.pos--;
	if (!cursor_left(&digits) || digits.pos == text->pos || digits.pos[-1] != ':')
		return 0;
	text->end = digits.pos - 1;
	return cursor_decimal(&digits);
}

/* Both a function and a path may have spaces in them. */
static const uint8_t *space_before_script(struct cursor text)
{
	const uint8_t *last = NULL;
	while (cursor_left(&text)) {
		if (*text.pos++ != ' ')
			continue;
		last = text.pos - 1;
		if (skip_any(&text, LIST("/", "file://", "node:")))
			break;
	}
	return last;
}

/* "*handle /srv/app.js:12:7", after its type. */
static struct code_name parse_javascript(struct cursor text)
{
	if (skip_any(&text, LIST("~", "^", "+", "*")))
		cursor_skip(&text, "'");
	struct code_name name = { .module = FILE_MODULE_JAVASCRIPT, .function = text };
	const uint8_t *space = space_before_script(text);
	if (space) {
		name.function.end = space;
		name.file = (struct cursor){ space + 1, text.end };
		cursor_skip(&name.file, "file://");
		uint32_t last = drop_last_number(&name.file);
		name.line = drop_last_number(&name.file) ?: last;
	}
	if (!cursor_left(&name.function))
		name.function = text_of("<anonymous>");
	return name;
}

/* Of "long com.shop.Cart.total(int, boolean)", all but the type of the result. NULL for any other form. */
static const char *java_method(const char *name)
{
	const char *space = strchr(name, ' '), *parameters = strchr(name, '(');
	if (!space || !parameters || parameters < space || name[strlen(name) - 1] != ')')
		return NULL;
	size_t length = strcspn(space + 1, " :(");
	return space + 1 + length == parameters && memchr(space, '.', length) ? space + 1 : NULL;
}

struct code_name code_name_parse(const char *name, bool is_jvm)
{
	struct cursor text = text_of(name);
	if (skip_any(&text, LIST("JS:", "LazyCompile:", "Function:", "InterpretedFunction:", "Script:", "Eval:")))
		return parse_javascript(text);
	if (java_method(name))
		return (struct code_name){ .module = FILE_MODULE_JAVA, .function = text_of(java_method(name)) };
	const char *colon = cursor_skip(&text, "py::") ? strchr((const char *)text.pos, ':') : NULL;
	if (colon)
		return (struct code_name){ FILE_MODULE_GENERATED,
					   { text.pos, (const uint8_t *)colon },
					   .file = text_of(colon + 1) };
	bool is_stub = is_jvm ||
		       skip_any(&text, LIST("Builtin:", "BytecodeHandler:", "Handler:", "Stub:", "RegExp:", "RegExp.",
					    "stub<"));
	return (struct code_name){ .module = is_stub ? FILE_MODULE_RUNTIME : FILE_MODULE_GENERATED,
				   .function = text_of(name) };
}
