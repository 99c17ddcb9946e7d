#include "analyze/export/html_data.h"

#include <inttypes.h>
#include <string.h>

#include "analyze/report/screen.h"
#include "common/base/cleanup.h"
#include "common/base/escape.h"
#include "common/base/units.h"

/* Kept in `frames` as a string of bytes, which gives equal frames one index. */
struct page_frame {
	uint32_t function, file, module, line;
};

void html_data_deinit(struct html_data *data)
{
	string_table_deinit(&data->strings);
	string_table_deinit(&data->frames);
	for (size_t i = 0; i < data->merged.count; i++)
		free(data->merged.items[i]);
	free(data->merged.items);
}

static uint32_t add_string(struct html_data *data, const char *text)
{
	return *text ? string_table_intern(&data->strings, text, strlen(text)) : 0;
}

uint32_t html_data_frame(struct html_data *data, const struct frame *frame)
{
	struct page_frame key = { .line = frame->line };
	key.function = add_string(data, frame->function);
	key.file = add_string(data, frame->file);
	key.module = add_string(data, frame->module);
	return string_table_intern(&data->frames, (const char *)&key, sizeof key) - 1;
}

uint32_t html_data_site_frame(struct html_data *data, const struct profile *profile, uint32_t site)
{
	return html_data_frame(data, &profile->frames.items[profile->sites.items[site].frame]);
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

void html_data_write_element(struct html_data *data, size_t index, int64_t value)
{
	fprintf(data->out, "%s%" PRId64, index ? "," : "", value);
}

void html_data_note_merged(struct html_data *data, const char *format, ...)
{
	*ARRAY_APPEND(&data->merged) = FORMAT_ARGUMENTS(format);
}

/* Labels have little room. Only what looks like C++ or Rust has arguments to drop. */
static uint32_t add_short_name(struct html_data *data, uint32_t function)
{
	const char *name = string_table_text(&data->strings, function);
	if (!*name || (!strstr(name, "::") && name[strlen(name) - 1] != ')'))
		return function;
	AUTO_FREE char *shortened = shorten_function(name);
	return add_string(data, shortened);
}

void html_data_write_tables(struct html_data *data)
{
	FILE *out = data->out;
	fputs("\"frames\":[", out);
	for (uint32_t id = 1; id <= data->frames.strings.count; id++) {
		struct page_frame frame;
		memcpy(&frame, data->frames.strings.items[id - 1].text, sizeof frame);
		fprintf(out, "%s[%" PRIu32 ",%" PRIu32 ",%" PRIu32 ",%" PRIu32 ",%" PRIu32 "]", id > 1 ? "," : "",
			frame.function, frame.file, frame.module, frame.line, add_short_name(data, frame.function));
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
