/* What the page shows in an open row besides its stacks: the source around the site, and what holds its blocks. */
#include <inttypes.h>
#include <string.h>

#include "analyze/export/html_data.h"
#include "analyze/report/source_lines.h"
#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/units.h"

/* page/site_details.js shows as many lines. Sites are numbered from the heaviest. */
enum { LINES_AROUND = 6, SITES_WITH_SOURCE = 5000 };

typedef ARRAY(struct frame) frame_list;

static int compare_places(const void *first, const void *second)
{
	const struct frame *a = first, *b = second;
	return strcmp(a->file, b->file) ?: COMPARE(a->line, b->line);
}

static frame_list list_places(struct html_data *data)
{
	const struct profile *profile = data->profile;
	size_t limit = MIN(SITES_WITH_SOURCE, data->limits->sites);
	frame_list places = { 0 };
	for (size_t site = 0; site < profile->sites.count; site++) {
		const struct site *at = &profile->sites.items[site];
		const struct frame *frame = &profile->frames.items[at->own ? at->own - 1 : at->frame];
		if (!frame->line || data->page_sites[site] == NOT_ON_PAGE)
			continue;
		if (data->page_sites[site] < limit)
			*ARRAY_APPEND(&places) = *frame;
		else
			html_data_note_merged(data, "Only the largest %s sites have their source.",
					      format_count(limit).text);
	}
	ARRAY_SORT(&places, compare_places);
	return places;
}

/* The places are those of one file, in order. */
static void write_lines(struct html_data *data, const char *text, const struct frame *places, size_t count)
{
	const struct frame *end = places + count;
	bool has_lines = false;
	for (uint64_t line = 1; *text && places < end; line++) {
		size_t length = strcspn(text, "\n");
		if (line + LINES_AROUND >= places->line) {
			AUTO_FREE char *copy = must_strndup(text, length - (length && text[length - 1] == '\r'));
			fprintf(data->out, "%s\"%" PRIu64 "\":", has_lines ? "," : "", line);
			html_data_write_text(data, copy);
			has_lines = true;
		}
		while (places < end && line >= (uint64_t)places->line + LINES_AROUND)
			places++;
		text += length + (text[length] != '\0');
	}
}

void html_write_sources(struct html_data *data)
{
	frame_list places = list_places(data);
	size_t written = 0;
	fputs("\"sources\":{", data->out);
	for (size_t first = 0, end = 0; first < places.count; first = end) {
		while (end < places.count && places.items[end].file == places.items[first].file)
			end++;
		AUTO(buffer_deinit) struct buffer text = { 0 };
		if (!source_file_of(data->profile, &places.items[first], &text))
			continue;
		fprintf(data->out, "%s\"%u\":{", written++ ? "," : "",
			html_data_string(data, places.items[first].file));
		write_lines(data, text.bytes, &places.items[first], end - first);
		putc('}', data->out);
	}
	fputs("},\n", data->out);
	free(places.items);
}

static void write_path(struct html_data *data, const struct holding_path *path)
{
	fprintf(data->out, "{\"site\":%u,\"bytes\":%" PRIu64 ",\"blocks\":%" PRIu64 ",\"steps\":[",
		data->page_sites[path->site], path->bytes, path->blocks);
	for (size_t step = 0; step < path->steps.count; step++) {
		fputs(step ? "," : "", data->out);
		html_data_write_text(data, path->steps.items[step]);
	}
	fputs("]}", data->out);
}

void html_write_holders(struct html_data *data, const struct holding_paths *paths)
{
	fputs("\"holders\":[", data->out);
	for (size_t i = 0, written = 0; i < paths->list.count; i++) {
		if (data->page_sites[paths->list.items[i].site] == NOT_ON_PAGE)
			continue;
		fputs(written++ ? "," : "", data->out);
		write_path(data, &paths->list.items[i]);
	}
	fputs("],\n", data->out);
	if (paths->sites_left_out)
		html_data_note_merged(data,
				      "For the %s that hold least, ask `heaptrack-graph why` what holds the blocks.",
				      format_amount(paths->sites_left_out, "site").text);
}
