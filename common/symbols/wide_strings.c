#include "common/symbols/wide_strings.h"

#include <dwarf.h>

#include "common/base/cleanup.h"
#include "common/base/memory.h"
#include "common/base/varint.h"

/* Copies the bytes, since the number may be signed. */
static bool copy_number(struct cursor *table, struct buffer *copy, uint64_t *value)
{
	const uint8_t *start = table->pos;
	if (!cursor_varint(table, value))
		return false;
	buffer_append(copy, start, table->pos - start);
	return true;
}

static bool copy_attributes(struct cursor *table, struct buffer *copy, bool *has_form)
{
	for (uint64_t name, form, constant; cursor_varint(table, &name) && cursor_varint(table, &form);) {
		if (form == DW_FORM_strx3) {
			append_varint(copy, wide_string_low_name(name));
			append_varint(copy, DW_FORM_data2);
			name = wide_string_high_name(name);
			form = DW_FORM_data1;
			*has_form = true;
		}
		append_varint(copy, name);
		append_varint(copy, form);
		if (!name && !form)
			return true;
		if (form == DW_FORM_implicit_const && !copy_number(table, copy, &constant))
			break;
	}
	return false;
}

struct section wide_strings_rewrite(struct section *abbreviations, uint64_t offset)
{
	struct cursor table = section_from(abbreviations, offset);
	AUTO(buffer_deinit) struct buffer copy = { 0 };
	bool has_form = false;
	for (uint64_t code, tag, has_children; copy_number(&table, &copy, &code) && code;)
		if (!copy_number(&table, &copy, &tag) || !copy_number(&table, &copy, &has_children) ||
		    !copy_attributes(&table, &copy, &has_form))
			return (struct section){ 0 };
	if (!has_form)
		return (struct section){ 0 };
	/* The pages before the table are never touched. */
	uint8_t *bytes = must_calloc(offset + copy.length, 1);
	memcpy(bytes + offset, copy.bytes, copy.length);
	return section_plain(cursor_over(bytes, offset + copy.length));
}
