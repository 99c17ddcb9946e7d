#include "analyze/export/html.h"

#include <string.h>

#include "analyze/export/html_data.h"
#include "common/base/buffer.h"
#include "common/base/cleanup.h"

/* page/page.html with its styles and scripts inside; embed_page.cmake makes it. */
extern const unsigned char page_template[];

static const char data_marker[] = "@DATA@";

enum { PAGE_LIMIT_BYTES = 9500000, LEAST_NAME_BYTES = 200 };

static const struct html_limits first_limits = {
	.tree_nodes = 30000,
	.sites = 5000,
	.stacks = 20000,
	.stack_nodes = 120000,
	.marks = 2000,
	.notices = 100,
	.name_bytes = 2000,
};

static void halve_limits(struct html_limits *limits)
{
	limits->tree_nodes /= 2;
	limits->sites /= 2;
	limits->stacks /= 2;
	limits->stack_nodes /= 2;
	limits->marks /= 2;
	limits->notices /= 2;
	limits->name_bytes = MAX(limits->name_bytes / 2, LEAST_NAME_BYTES);
}

static void choose_costs(struct html_data *data)
{
	const struct profile *profile = data->profile;
	bool has_mappings = false;
	for (size_t i = 0; i < profile->rows.count; i++) {
		const struct row *row = &profile->rows.items[i];
		has_mappings |= row_cost(profile, row, COST_MAPPED) || row_cost(profile, row, COST_MAPPED_PEAK);
	}
	data->costs[data->cost_count++] = COST_PEAK;
	data->costs[data->cost_count++] = COST_LEAKED;
	if (profile_is_scanned(profile))
		data->costs[data->cost_count++] = COST_LOST;
	data->costs[data->cost_count++] = COST_ALLOCATIONS;
	data->costs[data->cost_count++] = COST_TEMPORARY;
	if (has_mappings)
		data->costs[data->cost_count++] = COST_MAPPED;
}

static struct buffer render_data(const struct profile *profile, const struct html_limits *limits)
{
	struct buffer json = { 0 };
	AUTO(html_data_deinit) struct html_data data = { .profile = profile, .limits = limits };
	data.out = open_memstream(&json.bytes, &json.length);
	if (!data.out)
		out_of_memory();
	choose_costs(&data);
	putc('{', data.out);
	html_write_summary(&data);
	html_write_timeline(&data);
	html_write_trees(&data);
	html_write_sites(&data);
	html_data_write_tables(&data);
	putc('}', data.out);
	if (fclose(data.out) != 0)
		out_of_memory();
	return json;
}

void html_write(FILE *out, const struct profile *profile)
{
	const char *page = (const char *)page_template;
	struct html_limits limits = first_limits;
	AUTO(buffer_deinit) struct buffer json = render_data(profile, &limits);
	/* The first limits suit names of ordinary length. */
	while (strlen(page) + json.length > PAGE_LIMIT_BYTES && limits.sites) {
		halve_limits(&limits);
		buffer_deinit(&json);
		json = render_data(profile, &limits);
	}
	const char *marker = strstr(page, data_marker);
	fwrite(page, 1, marker - page, out);
	fwrite(json.bytes, 1, json.length, out);
	fputs(marker + strlen(data_marker), out);
}
