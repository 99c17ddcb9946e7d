#include "common/format/record_writer.h"

#include "common/format/event_record.h"

/* Writes a record without its newline. */
static void begin_record(struct buffer *out, enum record_tag tag, const uint64_t *numbers, size_t count)
{
	char *end = buffer_reserve(out, (1 + count) * HEX_FIELD_MAX_BYTES);
	for (const char *letter = record_tag_spelling(tag); *letter; letter++)
		*end++ = *letter;
	for (size_t i = 0; i < count; i++)
		end = write_hex_field(end, numbers[i]);
	out->length = end - out->bytes;
}

static void append_number(struct buffer *out, uint64_t value)
{
	char *end = write_hex_field(buffer_reserve(out, HEX_FIELD_MAX_BYTES), value);
	out->length = end - out->bytes;
}

void record_write(struct buffer *out, enum record_tag tag, const uint64_t *numbers, size_t count)
{
	/* No tag fills the room that is reserved for it, so the newline fits. */
	begin_record(out, tag, numbers, count);
	out->bytes[out->length++] = '\n';
}

void append_line_text(struct buffer *out, const char *text, size_t length)
{
	length = MIN(length, FILE_STRING_LIMIT_BYTES);
	char *copy = buffer_reserve(out, length + 1);
	for (size_t i = 0; i < length; i++)
		copy[i] = text[i] == '\n' || !text[i] ? '?' : text[i];
	copy[length] = '\n';
	out->length += length + 1;
}

void record_write_text(struct buffer *out, enum record_tag tag, const char *text, size_t length)
{
	bool has_length = tag == TAG_STRING || tag == TAG_SUPPRESSION;
	begin_record(out, tag, &(uint64_t){ MIN(length, FILE_STRING_LIMIT_BYTES) }, has_length);
	buffer_append(out, " ", 1);
	append_line_text(out, text, length);
}

void record_write_bytes(struct buffer *out, enum record_tag tag, const uint64_t *numbers, size_t count,
			const uint8_t *bytes, size_t length)
{
	begin_record(out, tag, numbers, count);
	buffer_printf(out, length ? " " : " -");
	for (size_t i = 0; i < length; i++)
		buffer_printf(out, "%02x", bytes[i]);
	buffer_append(out, "\n", 1);
}

void record_write_versions(struct buffer *out, bool is_part)
{
	record_write(out, TAG_VERSION, NUMBERS(KDE_TOOL_VERSION, KDE_FORMAT_VERSION));
	record_write(out, TAG_FORMAT, NUMBERS(is_part ? FILE_FORMAT_VERSION : FILE_FORMAT_VERSION_WITHOUT_PARTS));
}

void record_write_ending(struct buffer *out, const char *how, uint64_t code)
{
	buffer_printf(out, "%s %s", record_tag_spelling(TAG_END), how);
	append_number(out, code);
	buffer_append(out, "\n", 1);
}

uint32_t record_write_string(struct buffer *out, struct string_table *strings, const char *text)
{
	if (!text || !*text)
		return 0;
	size_t known = strings->strings.count, length = strnlen(text, FILE_STRING_LIMIT_BYTES);
	uint32_t id = string_table_intern(strings, text, length);
	if (id > known)
		record_write_text(out, TAG_STRING, text, length);
	return id;
}

void record_write_address(struct buffer *out, uint64_t address, uint32_t module,
			  const struct source_location *locations, size_t count)
{
	begin_record(out, TAG_ADDRESS, NUMBERS(address, module));
	for (size_t i = 0; i < count; i++) {
		append_number(out, locations[i].function);
		if (locations[i].file || count > 1) {
			append_number(out, locations[i].file);
			append_number(out, locations[i].line);
		}
	}
	buffer_append(out, "\n", 1);
	for (size_t i = 0; i < count; i++)
		if (locations[i].author)
			record_write(out, TAG_AUTHOR, NUMBERS(i, locations[i].author));
}

void record_write_name(struct buffer *out, uint32_t address, const char *module, const char *function, const char *file,
		       uint32_t line)
{
	begin_record(out, TAG_NAME, NUMBERS(address, line));
	buffer_printf(out, " %s\t%s\t%s\n", module ?: "", function ?: "", file ?: "");
}

void record_write_aliases(struct buffer *out, const char *list)
{
	for (const char *end; (end = strchr(list, '\n')); list = end + 1)
		record_write_text(out, TAG_ALIAS, list, end - list);
}
