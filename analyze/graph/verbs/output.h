/* One answer, as text for people or as one JSON object. Each call writes to the form that it is for, or to both.
 * All text is escaped here. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "common/base/json_writer.h"
#include "common/base/memory.h"

struct output {
	FILE *file;
	struct json_writer json; /* Writes nothing when the answer is text. */
	bool has_text;
};

struct output output_to(FILE *file, bool as_json);

/* Text only: a line, and an empty one unless nothing came before. */
void output_line(struct output *out, const char *format, ...) __attribute__((format(printf, 2, 3)));
void output_gap(struct output *out);

struct column {
	const char *key, *heading; /* Without a heading it is only in JSON. */
	enum { COLUMN_COUNT, COLUMN_BYTES, COLUMN_ADDRESS, COLUMN_TEXT } type;
};

union cell {
	uint64_t number;
	const char *text;
};

/* A table in text, and an array of objects in JSON. */
struct table {
	struct output *out;
	const char *key;
	const struct column *columns;
	size_t column_count;
	ARRAY(char *) cells;
};

struct table table_begin(struct output *out, const char *key, const struct column *columns, size_t column_count);
void table_row(struct table *table, const union cell *cells);
void table_end(struct table *table, size_t rows_left_out);

/* Says that a list is not whole. */
void output_left_out(struct output *out, const char *key, size_t count);
