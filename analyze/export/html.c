#include "analyze/export/html.h"

#include <string.h>
#include <zlib.h>

#include "analyze/export/html_data.h"
#include "common/base/buffer.h"
#include "common/base/cleanup.h"

/* page/page.html with its styles and scripts inside; embed_page.cmake makes it. */
extern const unsigned char page_template[];

static const char data_marker[] = "@DATA@";

/* A browser inflates only after the page has loaded. Plain data is drawn by then, and can be searched with grep. */
enum { PAGE_LIMIT_BYTES = 9500000, PLAIN_LIMIT_BYTES = 1000000, DEFLATE_LEVEL = 4, LEAST_NAME_BYTES = 200 };

/* With these the page still answers at once. */
static const struct html_limits first_limits = {
	.changes = 1500000,
	.nodes = 1500000,
	.sites = 50000,
	.threads = PAGE_THREAD_LIMIT,
	.points = 100000,
	.marks = 2000,
	.notices = 100,
	.name_bytes = 2000,
};

/* Coarser windows are a smaller loss than merged stacks, so the slices shrink first. */
static void lower_limits(struct html_limits *limits, size_t node_count, size_t change_count)
{
	bool slices_can_shrink = change_count <= limits->changes && change_count > node_count / 2;
	limits->changes = MIN(limits->changes, change_count) / 2;
	if (slices_can_shrink)
		return;
	limits->nodes = MIN(limits->nodes, node_count) / 3 * 2;
	limits->sites /= 2;
	limits->threads /= 2;
	limits->points /= 2;
	limits->marks /= 2;
	limits->notices /= 2;
	limits->name_bytes = MAX(limits->name_bytes / 2, LEAST_NAME_BYTES);
}

static void add_processes(html_process_list *processes, const struct profile *profile, const uint32_t *diff_rows,
			  size_t first_run, int sign)
{
	for (size_t i = 0; i < profile->inputs.count; i++)
		if (!profile->inputs.items[i].outside_window)
			*ARRAY_APPEND(processes) = (struct html_process){ profile,
									  &profile->inputs.items[i],
									  &profile->slices.items[i],
									  diff_rows,
									  first_run + profile->inputs.items[i].run,
									  sign };
}

static html_process_list list_processes(const struct profile *profile)
{
	html_process_list processes = { 0 };
	if (profile->is_diff) {
		add_processes(&processes, profile->after, profile->rows_of_after, 0, 1);
		add_processes(&processes, profile->before, profile->rows_of_before, profile->after->runs.count, -1);
	} else {
		add_processes(&processes, profile, NULL, 0, 1);
	}
	return processes;
}

static struct buffer render_data(struct html_data *data, bool with_source, const struct holding_paths *paths)
{
	const struct profile *profile = data->profile;
	struct buffer json = { 0 };
	data->out = open_memstream(&json.bytes, &json.length);
	if (!data->out)
		out_of_memory();
	putc('{', data->out);
	html_write_summary(data);
	html_write_timeline(data, &(profile->after ?: profile)->timeline,
			    profile->before ? &profile->before->timeline : NULL, TIMELINE_POINT_LIMIT,
			    data->limits->marks);
	fputs(",\n", data->out);
	html_write_stacks(data);
	html_write_slices(data);
	if (with_source)
		html_write_sources(data);
	html_write_holders(data, paths);
	html_data_write_tables(data);
	putc('}', data->out);
	if (fclose(data->out) != 0)
		out_of_memory();
	return json;
}

static void append_base64(struct buffer *text, const uint8_t *bytes, size_t length)
{
	static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
	for (size_t at = 0; at < length; at += 3) {
		size_t taken = MIN(length - at, 3);
		uint32_t bits =
			bytes[at] << 16 | (taken > 1 ? bytes[at + 1] << 8 : 0) | (taken > 2 ? bytes[at + 2] : 0);
		char group[] = "====";
		for (size_t i = 0; i <= taken; i++)
			group[i] = digits[bits >> (18 - 6 * i) & 63];
		buffer_append(text, group, 4);
	}
}

static void pack(struct buffer *json)
{
	uLongf length = compressBound(json->length);
	AUTO_FREE uint8_t *deflated = must_calloc(length, 1);
	if (compress2(deflated, &length, (const uint8_t *)json->bytes, json->length, DEFLATE_LEVEL) != Z_OK)
		out_of_memory();
	buffer_deinit(json);
	append_base64(json, deflated, length);
}

void html_write(FILE *out, const struct profile *profile, const struct thread_choice *threads, bool with_source,
		const struct holding_paths *holders)
{
	const char *page = (const char *)page_template, *marker = strstr(page, data_marker);
	html_process_list processes = list_processes(profile);
	for (struct html_limits limits = first_limits;;) {
		AUTO(html_data_deinit)
		struct html_data data = {
			.profile = profile, .limits = &limits, .processes = &processes, .threads = threads
		};
		AUTO(buffer_deinit) struct buffer text = render_data(&data, with_source, holders);
		if (text.length > PLAIN_LIMIT_BYTES)
			pack(&text);
		bool fits =
			strlen(page) + text.length <= PAGE_LIMIT_BYTES && data.change_count <= 2 * first_limits.changes;
		if (fits || !limits.sites) {
			fwrite(page, 1, marker - page, out);
			fwrite(text.bytes, 1, text.length, out);
			fputs(marker + strlen(data_marker), out);
			break;
		}
		lower_limits(&limits, data.node_count, data.change_count);
	}
	free(processes.items);
}
