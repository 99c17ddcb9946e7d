#include "preload/runtimes/python_lines.h"

/* An entry starts with the only one of its bytes that has the top bit. That byte has its form, and the number of its
 * instructions less 1. Columns follow, after the change of line if the form does not imply that. */
enum { ENTRY_START = 0x80, INSTRUCTION_BYTES = 2 };
enum form { FORM_SAME_LINE = 10, FORM_NO_COLUMNS = 13, FORM_LONG, FORM_NO_LINE };

/* Six bits to a byte, the lowest first, with the sign in the very lowest. */
static int64_t signed_number(struct cursor bytes)
{
	enum { BITS = 6, HAS_MORE = 1 << BITS, MOST_BITS = 36 };
	int64_t value = 0;
	for (unsigned shift = 0; bytes.pos != bytes.end && shift < MOST_BITS; shift += BITS) {
		value |= (int64_t)(*bytes.pos % HAS_MORE) << shift;
		if (!(*bytes.pos++ & HAS_MORE))
			break;
	}
	return value % 2 ? -(value / 2) : value / 2;
}

int64_t python_line(struct cursor table, struct line_bookmark *mark, uint64_t offset)
{
	struct line_bookmark at = *mark;
	for (; at.position < cursor_left(&table); at.position++) {
		uint8_t head = table.pos[at.position], form = head >> 3 & 15;
		if (!(head & ENTRY_START))
			continue;
		int64_t line = at.line;
		if (form == FORM_NO_COLUMNS || form == FORM_LONG)
			line += signed_number((struct cursor){ table.pos + at.position + 1, table.end });
		else if (form > FORM_SAME_LINE && form != FORM_NO_LINE)
			line += form - FORM_SAME_LINE;
		uint64_t end = at.offset + ((head & 7) + 1) * (uint64_t)INSTRUCTION_BYTES;
		if (offset < end) {
			*mark = at;
			return form == FORM_NO_LINE ? 0 : line;
		}
		at.offset = end;
		at.line = line;
	}
	return 0;
}

/* Pairs of a length in bytes and a change of line. */
int64_t python_line_3_10(struct cursor table, struct line_bookmark *mark, uint64_t offset)
{
	for (struct line_bookmark at = *mark; at.position + 2 <= cursor_left(&table); at.position += 2) {
		const uint8_t *entry = table.pos + at.position;
		bool has_line = (int8_t)entry[1] != INT8_MIN;
		int64_t line = at.line + (has_line ? (int8_t)entry[1] : 0);
		if (offset < at.offset + entry[0]) {
			*mark = at;
			return has_line ? line : 0;
		}
		at.offset += entry[0];
		at.line = line;
	}
	return 0;
}
