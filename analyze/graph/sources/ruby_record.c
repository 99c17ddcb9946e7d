#include "analyze/graph/sources/ruby_record.h"

#include "common/base/macros.h"

enum { LONGEST_NUMBER_DIGITS = 15 };

ALWAYS_INLINE bool skip_mark(struct cursor *cur, uint8_t mark)
{
	while (cur->pos < cur->end && *cur->pos == ' ')
		cur->pos++;
	if (cur->pos == cur->end || *cur->pos != mark)
		return false;
	cur->pos++;
	return true;
}

ALWAYS_INLINE bool take_string(struct cursor *cur, struct cursor *text)
{
	if (!skip_mark(cur, '"'))
		return false;
	for (const uint8_t *pos = cur->pos; pos < cur->end; pos++) {
		if (*pos == '"') {
			*text = (struct cursor){ cur->pos, pos };
			cur->pos = pos + 1;
			return true;
		}
		pos += *pos == '\\' && pos + 1 < cur->end;
	}
	return false;
}

static bool take_number(struct cursor *cur, uint64_t *out)
{
	while (cursor_skip(cur, " "))
		;
	const uint8_t *start = cur->pos;
	for (*out = 0; cur->pos < cur->end && *cur->pos >= '0' && *cur->pos <= '9'; cur->pos++)
		*out = *out * 10 + (*cur->pos - '0');
	return cur->pos > start && cur->pos - start <= LONGEST_NUMBER_DIGITS;
}

static bool take_address(struct cursor *cur, uint64_t *out)
{
	return skip_mark(cur, '"') && cursor_skip(cur, "0x") && cursor_hex(cur, out) && cursor_skip(cur, "\"");
}

static bool starts_number_field(struct cursor rest, const char *field)
{
	uint64_t number;
	if (!cursor_skip(&rest, field))
		return false;
	cursor_skip(&rest, "-");
	take_number(&rest, &number);
	return cursor_skip(&rest, ",") || cursor_skip(&rest, "}");
}

/* Unescaped text ends only where the field that Ruby always writes next begins. */
static bool take_raw_string(struct cursor *cur, const char *next_field, struct cursor *text)
{
	struct cursor rest = *cur;
	if (!skip_mark(&rest, '"'))
		return false;
	for (const uint8_t *end = rest.pos; (end = memchr(end, '"', rest.end - end)); end++) {
		if (starts_number_field((struct cursor){ end, rest.end }, next_field)) {
			*text = (struct cursor){ rest.pos, end };
			cur->pos = end + 1;
			return true;
		}
	}
	return take_string(cur, text);
}

/* Stops at the comma or brace that follows the value. */
static bool skip_value(struct cursor *cur)
{
	for (size_t depth = 0; cur->pos < cur->end;) {
		struct cursor text;
		uint8_t next = *cur->pos;
		if (!depth && (next == ',' || next == '}' || next == ']'))
			return true;
		if (next == '"') {
			if (!take_string(cur, &text))
				return false;
			continue;
		}
		depth += next == '{' || next == '[';
		depth -= next == '}' || next == ']';
		cur->pos++;
	}
	return false;
}

static bool take_references(struct cursor *cur, struct cursor *references)
{
	if (!skip_mark(cur, '['))
		return false;
	references->pos = references->end = cur->pos;
	if (skip_mark(cur, ']'))
		return true;
	do {
		uint64_t address;
		if (!take_address(cur, &address))
			return false;
	} while (skip_mark(cur, ','));
	references->end = cur->pos;
	return skip_mark(cur, ']');
}

ALWAYS_INLINE bool is(struct cursor key, const char *name)
{
	return cursor_left(&key) == strlen(name) && memcmp(key.pos, name, strlen(name)) == 0;
}

static bool take_field(struct cursor *cur, struct cursor key, struct ruby_record *record)
{
	if (is(key, "address"))
		return take_address(cur, &record->address);
	if (is(key, "type"))
		return take_string(cur, &record->type);
	if (is(key, "class"))
		return take_address(cur, &record->class_address);
	if (is(key, "references"))
		return take_references(cur, &record->references);
	if (is(key, "memsize"))
		return take_number(cur, &record->bytes);
	if (is(key, "file"))
		return take_raw_string(cur, "\", \"line\":", &record->file);
	if (is(key, "method"))
		return take_raw_string(cur, "\", \"generation\":", &record->method);
	if (is(key, "line"))
		return take_number(cur, &record->line) || skip_value(cur);
	if (is(key, "generation"))
		return record->has_generation = take_number(cur, &record->generation);
	if (is(key, "length") || is(key, "size"))
		return record->has_item_count = take_number(cur, &record->item_count);
	if (is(key, "value"))
		return take_string(cur, &record->value) || skip_value(cur);
	if (is(key, "name"))
		return take_string(cur, &record->name);
	if (is(key, "real_class_name"))
		return take_string(cur, &record->real_class_name);
	if (is(key, "superclass"))
		return take_address(cur, &record->superclass);
	if (is(key, "struct"))
		return take_string(cur, &record->data_type);
	if (is(key, "imemo_type"))
		return take_string(cur, &record->imemo_type);
	if (is(key, "root"))
		return take_string(cur, &record->root);
	record->singleton |= is(key, "singleton") && skip_mark(cur, 't');
	return skip_value(cur);
}

bool ruby_record_parse(struct cursor line, struct ruby_record *record)
{
	*record = (struct ruby_record){ 0 };
	if (!skip_mark(&line, '{'))
		return false;
	do {
		struct cursor key;
		if (!take_string(&line, &key) || !skip_mark(&line, ':') || !take_field(&line, key, record))
			return false;
	} while (skip_mark(&line, ','));
	if (!skip_mark(&line, '}'))
		return false;
	skip_mark(&line, '\r');
	return !cursor_left(&line) && cursor_left(&record->type) && (record->address || is(record->type, "ROOT"));
}

bool ruby_next_reference(struct cursor *references, uint64_t *address)
{
	skip_mark(references, ',');
	return take_address(references, address);
}

static char take_escape(struct cursor *text)
{
	static const char letters[] = "bfnrt", meanings[] = "\b\f\n\r\t";
	const uint8_t *digits;
	char letter = (char)*text->pos++;
	const char *known = letter ? strchr(letters, letter) : NULL;
	if (known)
		return meanings[known - letters];
	if (letter != 'u' || !cursor_take(text, 4, &digits))
		return letter;
	struct cursor hex = cursor_over(digits, 4);
	uint64_t code;
	return (char)(cursor_hex(&hex, &code) && code < 0x80 ? code : '?');
}

size_t ruby_unescape(struct cursor text, char *out, size_t room)
{
	size_t length = 0;
	while (text.pos < text.end && length < room) {
		char next = (char)*text.pos++;
		if (next == '\\' && text.pos < text.end)
			next = take_escape(&text);
		out[length++] = next;
	}
	return length;
}
