#include "analyze/export/html_data.h"

#include <string.h>

#include "analyze/report/screen.h"
#include "analyze/report/stacks.h"
#include "common/base/cleanup.h"
#include "common/base/escape.h"
#include "common/base/units.h"

/* As in page/frames.js. */
enum { FRAME_OWN = 1, FRAME_UNNAMED = 2, FRAME_WRAPPER = 4, FRAME_MERGED = 8, FRAME_STARTS_THREAD = 16 };

/* Kept in `frames` as a string of bytes, which gives equal frames one index. */
struct page_frame {
	uint32_t function, file, module, line, flags;
};

void html_data_deinit(struct html_data *data)
{
	free(data->stack_of_row);
	free(data->page_sites);
	string_table_deinit(&data->strings);
	string_table_deinit(&data->frames);
	for (size_t i = 0; i < data->merged.count; i++)
		free(data->merged.items[i]);
	free(data->merged.items);
}

uint32_t html_process_row(const struct html_process *process, uint32_t account)
{
	uint32_t row = process->slices->accounts.items[account].row;
	if (process->profile->rows.items[row].hidden)
		return NOT_ON_PAGE;
	return process->diff_rows ? process->diff_rows[row] : row;
}

uint32_t html_data_string(struct html_data *data, const char *text)
{
	return *text ? string_table_intern(&data->strings, text, strlen(text)) : 0;
}

/* Code that only seems to be vendored is the user's if nothing better calls it, as with own lines. */
static uint32_t flags_of(const struct profile *profile, const struct frame *frame)
{
	bool own = frame->origin > ORIGIN_FOREIGN && frame->origin >= MIN(profile->highest_origin, ORIGIN_OWN_FUNCTION);
	return own * FRAME_OWN | frame->unnamed * FRAME_UNNAMED | frame->wrapper * FRAME_WRAPPER |
	       frame_starts_process_or_thread(frame) * FRAME_STARTS_THREAD;
}

uint32_t html_data_frame(struct html_data *data, const struct frame *frame)
{
	struct page_frame key = { .function = html_data_string(data, frame ? frame->function : "[merged]") };
	key.flags = frame ? flags_of(data->profile, frame) : FRAME_MERGED;
	if (frame) {
		key.file = html_data_string(data, frame->file);
		key.module = html_data_string(data, frame->module);
		key.line = frame->line;
	}
	return string_table_intern(&data->frames, (const char *)&key, sizeof key) - 1;
}

void html_data_write_text(struct html_data *data, const char *text)
{
	size_t length = data->limits->name_bytes;
	if (strnlen(text, length + 1) <= length) {
		write_json_string(data->out, text);
		return;
	}
	while (length && (text[length] & 0xc0) == 0x80)
		length--;
	AUTO_FREE char *shortened = must_format("%.*s…", (int)length, text);
	write_json_string(data->out, shortened);
	data->shortened_texts++;
}

struct html_column html_column_begin(struct html_data *data, const char *name)
{
	fprintf(data->out, "\"%s\":[", name);
	return (struct html_column){ .out = data->out };
}

/* There are tens of millions of numbers, for which fprintf() is slow. */
static void write_number(struct html_column *column, int64_t value)
{
	char text[sizeof ",-9223372036854775808"], *start = text + sizeof text;
	uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
	do
		*--start = (char)('0' + rest % 10);
	while (rest /= 10);
	if (value < 0)
		*--start = '-';
	if (column->has_numbers)
		*--start = ',';
	column->has_numbers = true;
	fwrite_unlocked(start, 1, text + sizeof text - start, column->out);
}

void html_column_add(struct html_column *column, int64_t value)
{
	if (!value) {
		column->zeros++;
		return;
	}
	for (; column->zeros; column->zeros--)
		write_number(column, 0);
	write_number(column, value);
}

void html_column_end(struct html_column *column)
{
	fputs("],", column->out);
}

void html_data_note_merged(struct html_data *data, const char *format, ...)
{
	AUTO_FREE char *text = FORMAT_ARGUMENTS(format);
	for (size_t i = 0; i < data->merged.count; i++)
		if (strcmp(data->merged.items[i], text) == 0)
			return;
	*ARRAY_APPEND(&data->merged) = TAKE(text);
}

/* Labels have little room. Only what looks like C++ or Rust has arguments to drop. */
static uint32_t add_short_name(struct html_data *data, uint32_t function)
{
	const char *name = string_table_text(&data->strings, function);
	if (!*name || (!strstr(name, "::") && name[strlen(name) - 1] != ')'))
		return function;
	AUTO_FREE char *shortened = shorten_function(name);
	return html_data_string(data, shortened);
}

void html_data_write_tables(struct html_data *data)
{
	FILE *out = data->out;
	fputs("\"frames\":[", out);
	for (uint32_t id = 1; id <= data->frames.strings.count; id++) {
		struct page_frame frame;
		memcpy(&frame, data->frames.strings.items[id - 1].text, sizeof frame);
		fprintf(out, "%s[%u,%u,%u,%u,%u,%u]", id > 1 ? "," : "", frame.function, frame.file, frame.module,
			frame.line, add_short_name(data, frame.function), frame.flags);
	}
	fputs("],\n\"strings\":[\"\"", out);
	for (uint32_t id = 1; id <= data->strings.strings.count; id++) {
		putc(',', out);
		html_data_write_text(data, string_table_text(&data->strings, id));
	}
	if (data->shortened_texts)
		html_data_note_merged(data, "Names are cut after %zu bytes; that shortened %s.",
				      data->limits->name_bytes, format_count(data->shortened_texts).text);
	fputs("],\n\"merged\":[", out);
	for (size_t i = 0; i < data->merged.count; i++) {
		fputs(i ? "," : "", out);
		write_json_string(out, data->merged.items[i]);
	}
	putc(']', out);
}
