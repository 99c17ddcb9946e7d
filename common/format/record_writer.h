/* Writes records as text, several times faster than printf would. Each function appends whole lines to `out`.
 * A text is cut at FILE_STRING_LIMIT_BYTES, and a newline or NUL in it becomes `?`, so that it stays on its line. */
#pragma once

#include "common/base/buffer.h"
#include "common/base/string_table.h"
#include "common/format/file_format.h"
#include "common/format/record.h"

/* Expands to the two arguments `numbers, count`: record_write(out, TAG_MAP, NUMBERS(bytes, trace)). */
#define NUMBERS(...) (const uint64_t[]){ __VA_ARGS__ }, sizeof((uint64_t[]){ __VA_ARGS__ }) / sizeof(uint64_t)
#define NO_NUMBERS NULL, 0

void record_write(struct buffer *out, enum record_tag tag, const uint64_t *numbers, size_t count);

/* Puts the text's length before it where the tag calls for that. */
void record_write_text(struct buffer *out, enum record_tag tag, const char *text, size_t length);

/* Writes the numbers, and then the bytes in hex, or `-` if there are none. */
void record_write_bytes(struct buffer *out, enum record_tag tag, const uint64_t *numbers, size_t count,
			const uint8_t *bytes, size_t length);

/* The two records that every recording starts with. */
void record_write_versions(struct buffer *out, bool is_part);

/* `how` is one of the ENDING words. */
void record_write_ending(struct buffer *out, const char *how, uint64_t code);

/* Returns the id of a string, and defines it if `strings` has not seen it. NULL and "" have the id 0. */
uint32_t record_write_string(struct buffer *out, struct string_table *strings, const char *text);

/* The locations are those of the address's inlined frames, innermost first. */
void record_write_address(struct buffer *out, uint64_t address, uint32_t module,
			  const struct source_location *locations, size_t count);

/* For an earlier address, by its id. The texts have no tabs, and may be NULL. */
void record_write_name(struct buffer *out, uint32_t address, const char *module, const char *function, const char *file,
		       uint32_t line);

/* For the address just written. Each name in the list ends in a newline. */
void record_write_aliases(struct buffer *out, const char *list);

/* Ends the current line with a text. */
void append_line_text(struct buffer *out, const char *text, size_t length);
