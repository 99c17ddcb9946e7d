/* The page's timeline. */
#include <inttypes.h>
#include <stddef.h>
#include <string.h>

#include "analyze/export/html_data.h"
#include "common/base/cleanup.h"
#include "common/base/units.h"

enum { SERIES_LIMIT = 8 };

/* A site too small to see is left among the others. */
static const double least_series_share = 0.002;

/* Live bytes of each site, from one point of the history to the next. */
struct site_history {
	const struct profile *profile;
	int64_t *live_by_row, *live_by_site;
};

static struct site_history site_history_start(const struct profile *profile)
{
	return (struct site_history){ profile, must_calloc(profile->rows.count, sizeof(int64_t)),
				      must_calloc(profile->sites.count, sizeof(int64_t)) };
}

static void site_history_deinit(struct site_history *history)
{
	free(history->live_by_row);
	free(history->live_by_site);
}

static void site_history_advance(struct site_history *history, size_t point)
{
	const struct profile *profile = history->profile;
	history_apply(&profile->history, point, history->live_by_row);
	memset(history->live_by_site, 0, profile->sites.count * sizeof *history->live_by_site);
	for (size_t row = 0; row < profile->rows.count; row++) {
		if (!profile->rows.items[row].hidden)
			history->live_by_site[profile->rows.items[row].site] += history->live_by_row[row];
	}
}

/* The sites that held the most at any known moment. Returns how many. */
static size_t choose_series(const struct profile *profile, uint32_t sites[SERIES_LIMIT])
{
	AUTO_FREE int64_t *highest = must_calloc(profile->sites.count, sizeof *highest);
	for (size_t site = 0; site < profile->sites.count; site++)
		highest[site] = profile->sites.items[site].costs.of[COST_PEAK];
	AUTO(site_history_deinit) struct site_history history = site_history_start(profile);
	for (size_t point = 0; point < profile->history.points.count; point++) {
		site_history_advance(&history, point);
		for (size_t site = 0; site < profile->sites.count; site++)
			highest[site] = MAX(highest[site], history.live_by_site[site]);
	}

	size_t count = 0;
	for (int64_t least = 1; count < MIN(SERIES_LIMIT, profile->sites.count); count++) {
		uint32_t best = 0;
		for (uint32_t site = 1; site < profile->sites.count; site++)
			best = highest[site] > highest[best] ? site : best;
		if (highest[best] < least)
			break;
		least = MAX(least, (int64_t)((double)highest[best] * least_series_share));
		highest[best] = 0;
		sites[count] = best;
	}
	return count;
}

static void write_series(struct html_data *data, const struct profile *profile)
{
	uint32_t sites[SERIES_LIMIT];
	size_t count = choose_series(profile, sites);
	fputs("\"series\":[", data->out);
	for (size_t i = 0; i < count; i++)
		fprintf(data->out, "%s{\"frame\":%" PRIu32 ",\"atPeak\":%" PRId64 "}", i ? "," : "",
			html_data_site_frame(data, profile, sites[i]),
			profile->sites.items[sites[i]].costs.of[COST_PEAK]);

	fputs("],\"samples\":[", data->out);
	AUTO(site_history_deinit) struct site_history history = site_history_start(profile);
	for (size_t point = 0; point < profile->history.points.count; point++) {
		site_history_advance(&history, point);
		int64_t others = 0;
		for (size_t row = 0; row < profile->rows.count; row++)
			others += history.live_by_row[row];
		fprintf(data->out, "%s{\"ms\":%" PRIu64 ",\"values\":[", point ? "," : "",
			profile->history.points.items[point].ms);
		for (size_t i = 0; i < count; i++) {
			html_data_write_element(data, i, history.live_by_site[sites[i]]);
			others -= history.live_by_site[sites[i]];
		}
		html_data_write_element(data, count, others);
		fputs("]}", data->out);
	}
	fputs("],", data->out);
}

static int64_t point_field(const struct timeline *timeline, size_t point, size_t field_offset)
{
	int64_t value;
	memcpy(&value, (const char *)&timeline->points.items[point] + field_offset, sizeof value);
	return value;
}

static void write_field(struct html_data *data, const char *name, const struct timeline *timeline, size_t field_offset)
{
	fprintf(data->out, "\"%s\":[", name);
	for (size_t i = 0; i < timeline->points.count; i++)
		html_data_write_element(data, i, point_field(timeline, i, field_offset));
	fputs("],", data->out);
}

/* Leaves out a curve that is 0 throughout. */
static void write_curve(struct html_data *data, size_t *count, const char *label, const struct timeline *timeline,
			size_t field_offset)
{
	size_t point = 0;
	while (point < timeline->points.count && !point_field(timeline, point, field_offset))
		point++;
	if (point == timeline->points.count)
		return;
	fputs((*count)++ ? ",{" : "{", data->out);
	write_field(data, "times", timeline, offsetof(struct timeline_point, ms));
	write_field(data, "values", timeline, field_offset);
	bool is_heap = field_offset == offsetof(struct timeline_point, highest);
	fprintf(data->out, "\"label\":\"%s\",\"isHeap\":%s}", label, is_heap ? "true" : "false");
}

static void write_curves(struct html_data *data, const struct timeline *timeline)
{
	const struct profile *before = data->profile->before;
	size_t count = 0;
	fputs("\"curves\":[", data->out);
	write_curve(data, &count, "resident size", timeline, offsetof(struct timeline_point, resident));
	if (before)
		write_curve(data, &count, "heap of the baseline", &before->timeline,
			    offsetof(struct timeline_point, highest));
	write_curve(data, &count, "mapped", timeline, offsetof(struct timeline_point, mapped));
	fputs("],", data->out);
}

static void write_marks(struct html_data *data, const struct timeline *timeline)
{
	size_t all = timeline->marks.count, count = MIN(all, data->limits->marks);
	fputs("\"marks\":[", data->out);
	for (size_t i = 0; i < count; i++) {
		const struct mark *mark = &timeline->marks.items[i * all / count];
		fprintf(data->out, "%s{\"ms\":%" PRIu64 ",\"text\":", i ? "," : "", mark->ms);
		html_data_write_text(data, mark->name);
		putc('}', data->out);
	}
	fputs("],", data->out);
	if (count < all)
		html_data_note_merged(data, "The timeline shows %s of %s marks, evenly chosen.",
				      format_count(count).text, format_count(all).text);
}

void html_write_timeline(struct html_data *data)
{
	const struct profile *profile = data->profile->after ? data->profile->after : data->profile;
	const struct timeline *timeline = &profile->timeline;
	if (!timeline->points.count) {
		fputs("\"timeline\":null,\n", data->out);
		return;
	}
	fputs("\"timeline\":{", data->out);
	write_field(data, "times", timeline, offsetof(struct timeline_point, ms));
	write_field(data, "live", timeline, offsetof(struct timeline_point, live));
	write_field(data, "high", timeline, offsetof(struct timeline_point, highest));
	write_series(data, profile);
	write_curves(data, timeline);
	write_marks(data, timeline);
	fprintf(data->out, "\"peakBytes\":%" PRId64 "},\n", profile->runs.items[0].peak_bytes);
}
