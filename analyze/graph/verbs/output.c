#include "analyze/graph/verbs/output.h"

#include <string.h>

#include "common/base/buffer.h"
#include "common/base/cleanup.h"
#include "common/base/escape.h"
#include "common/base/macros.h"
#include "common/base/units.h"

enum { WIDEST_PADDING = 60 };

struct output output_to(FILE *file, bool as_json)
{
	return (struct output){ .file = file, .json.file = as_json ? file : NULL };
}

void output_line(struct output *out, const char *format, ...)
{
	if (out->json.file)
		return;
	AUTO_FREE char *line = FORMAT_ARGUMENTS(format);
	AUTO_FREE char *safe = escape_for_terminal(line);
	fprintf(out->file, "%s\n", safe);
	out->has_text = true;
}

void output_gap(struct output *out)
{
	if (out->has_text)
		putc('\n', out->file);
	out->has_text = false;
}

struct table table_begin(struct output *out, const char *key, const struct column *columns, size_t column_count)
{
	struct table table = { .out = out, .key = key, .columns = columns, .column_count = column_count };
	json_open(&out->json, key, '[');
	for (size_t i = 0; i < column_count && !out->json.file; i++)
		*ARRAY_APPEND(&table.cells) = must_strdup(columns[i].heading ? columns[i].heading : "");
	return table;
}

static char *format_cell(const struct column *column, union cell cell)
{
	switch (column->type) {
	case COLUMN_COUNT:
		return must_strdup(format_count((int64_t)cell.number).text);
	case COLUMN_BYTES:
		return must_strdup(format_bytes((int64_t)cell.number).text);
	case COLUMN_ADDRESS:
		return cell.number ? must_format("0x%lx", cell.number) : must_strdup("");
	default:
		return escape_for_terminal(cell.text);
	}
}

void table_row(struct table *table, const union cell *cells)
{
	json_open(&table->out->json, NULL, '{');
	for (size_t i = 0; i < table->column_count; i++) {
		const struct column *column = &table->columns[i];
		if (!table->out->json.file)
			*ARRAY_APPEND(&table->cells) = format_cell(column, cells[i]);
		else if (column->type == COLUMN_TEXT)
			json_text(&table->out->json, column->key, cells[i].text);
		else if (column->type == COLUMN_ADDRESS)
			json_address(&table->out->json, column->key, cells[i].number);
		else
			json_unsigned(&table->out->json, column->key, cells[i].number);
	}
	json_close(&table->out->json, '}');
}

static void print_table(const struct table *table)
{
	AUTO_FREE int *widths = must_calloc(table->column_count, sizeof *widths);
	for (size_t i = 0; i < table->cells.count; i++) {
		int *width = &widths[i % table->column_count];
		*width = MAX(*width, (int)strnlen(table->cells.items[i], WIDEST_PADDING));
	}
	AUTO(buffer_deinit) struct buffer line = { 0 };
	for (size_t first = 0; first < table->cells.count; first += table->column_count) {
		line.length = 0;
		for (size_t i = 0; i < table->column_count; i++)
			if (table->columns[i].heading)
				buffer_printf(&line, "  %*s",
					      table->columns[i].type >= COLUMN_ADDRESS ? -widths[i] : widths[i],
					      table->cells.items[first + i]);
		while (line.length && line.bytes[line.length - 1] == ' ')
			line.length--;
		fprintf(table->out->file, "%.*s\n", (int)line.length, line.bytes);
	}
	table->out->has_text = true;
}

void table_end(struct table *table, size_t rows_left_out)
{
	json_close(&table->out->json, ']');
	if (table->cells.count > table->column_count)
		print_table(table);
	output_left_out(table->out, table->key, rows_left_out);
	for (size_t i = 0; i < table->cells.count; i++)
		free(table->cells.items[i]);
	free(table->cells.items);
}

void output_left_out(struct output *out, const char *key, size_t count)
{
	AUTO_FREE char *count_key = must_format("%s_left_out", key);
	json_unsigned(&out->json, count_key, count);
	if (count)
		output_line(out, "  ... and %s more (--limit 0 shows all)", format_count((int64_t)count).text);
}
