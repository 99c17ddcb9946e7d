#include "preload/runtimes/python_names.h"

#include "preload/runtimes/python_lines.h"

/* Offsets in bytes, and flags. */
enum {
	STRING_LENGTH = 16,
	STRING_STATE = 32,
	STRING_IS_COMPACT = 1 << 5,
	STRING_IS_ASCII = 1 << 6,
};

static bool is_sound_string(const struct python_layout *layout, const char *string)
{
	if (!python_is_readable(string, layout->ascii_text))
		return false;
	uint8_t state = FIELD(uint8_t, string, STRING_STATE), width = state >> 2 & 7;
	size_t length = MIN(FIELD(size_t, string, STRING_LENGTH), (size_t)SCRIPT_NAME_BYTES);
	size_t head_bytes = state & STRING_IS_ASCII ? layout->ascii_text : layout->compact_text;
	return FIELD(void *, string, OBJECT_TYPE) == layout->string_type && (state & STRING_IS_COMPACT) &&
	       (width == 1 || width == 2 || width == 4) && python_is_readable(string, head_bytes + length * width);
}

static char *put_utf8(char *out, uint32_t point)
{
	/* Python keeps the bytes of a file name that is not UTF-8 as these. */
	if (point < 0x80 || (point >= 0xdc80 && point <= 0xdcff)) {
		*out++ = (char)(point ?: '?');
		return out;
	}
	unsigned more = point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
	*out++ = (char)(0xff80 >> more | point >> 6 * more);
	while (more--)
		*out++ = (char)(0x80 | (point >> 6 * more & 0x3f));
	return out;
}

static void add_string(const struct python_layout *layout, struct script_text *text, const char *string)
{
	if (layout->scheme == PYTHON_UNTESTED && !is_sound_string(layout, string)) {
		script_text_add(text, "[unreadable name]");
		return;
	}
	uint8_t state = FIELD(uint8_t, string, STRING_STATE), width = state >> 2 & 7;
	const char *points = string + (state & STRING_IS_ASCII ? layout->ascii_text : layout->compact_text);
	/* An instance of a subclass of str points to its text. */
	if (!(state & STRING_IS_COMPACT))
		points = FIELD(char *, string, layout->compact_text);
	char *out = text->bytes + text->length, *limit = out + SCRIPT_NAME_BYTES - sizeof(uint32_t);
	for (size_t i = 0, length = points ? FIELD(size_t, string, STRING_LENGTH) : 0; i < length && out < limit; i++)
		out = put_utf8(out, width == 1   ? FIELD(uint8_t, points, i)
				    : width == 2 ? FIELD(uint16_t, points, 2 * i)
						 : FIELD(uint32_t, points, 4 * i));
	*out++ = '\0';
	text->length = out - text->bytes;
}

void python_name_frame(const struct python_layout *layout, const struct script_frame *frame, struct script_text *text)
{
	add_string(layout, text, FIELD(char *, frame->code, layout->code_name));
	add_string(layout, text, FIELD(char *, frame->code, layout->code_file));
}

uint32_t python_find_line(const struct python_layout *layout, const struct script_frame *frame, uint64_t function,
			  struct line_bookmarks *bookmarks)
{
	/* A search that is shorter would only push out the bookmark of a longer one. */
	enum { LEAST_MARKED_BYTES = 256 };
	const char *code = frame->code, *table = FIELD(char *, code, layout->code_line_table);
	ptrdiff_t offset = (const char *)frame->position - (code + layout->code_bytecode);
	int first_line = FIELD(int, code, layout->code_first_line);
	if (offset < 0 || (layout->scheme == PYTHON_UNTESTED &&
			   !(python_is_readable(table, BYTES_DATA) &&
			     python_is_readable(table, BYTES_DATA + FIELD(size_t, table, OBJECT_ITEM_COUNT)))))
		return MAX(first_line, 0);
	struct cursor entries = cursor_over(table + BYTES_DATA, FIELD(size_t, table, OBJECT_ITEM_COUNT));
	struct line_bookmark *kept = &bookmarks->items[function % ARRAY_LENGTH(bookmarks->items)], mark = *kept;
	if (mark.function != function || mark.offset > (uint64_t)offset || mark.position > cursor_left(&entries))
		mark = (struct line_bookmark){ function, .line = first_line };
	int64_t line = (layout->scheme == PYTHON_3_10 ? python_line_3_10 : python_line)(entries, &mark, offset);
	if (mark.position >= LEAST_MARKED_BYTES)
		*kept = mark;
	/* Some instructions have no line. */
	return line > 0 && line <= INT32_MAX ? line : MAX(first_line, 0);
}
