/* The page's timelines: one for the whole run, and one for each process. */
#include <inttypes.h>
#include <stddef.h>
#include <string.h>

#include "analyze/export/html_data.h"
#include "common/base/cleanup.h"
#include "common/base/units.h"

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
		fprintf(data->out, "%s%" PRId64, i ? "," : "", point_field(timeline, i, field_offset));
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

static void write_curves(struct html_data *data, const struct timeline *timeline, const struct timeline *baseline)
{
	size_t count = 0;
	fputs("\"curves\":[", data->out);
	write_curve(data, &count, "resident size", timeline, offsetof(struct timeline_point, resident));
	if (baseline)
		write_curve(data, &count, "heap of the baseline", baseline, offsetof(struct timeline_point, highest));
	write_curve(data, &count, "mapped", timeline, offsetof(struct timeline_point, mapped));
	fputs("],", data->out);
}

static void write_marks(struct html_data *data, const struct timeline *timeline, size_t limit)
{
	size_t all = timeline->marks.count, count = MIN(all, limit);
	fputs("\"marks\":[", data->out);
	for (size_t i = 0; i < count; i++) {
		const struct mark *mark = &timeline->marks.items[i * all / count];
		fprintf(data->out, "%s{\"ms\":%" PRIu64 ",\"text\":", i ? "," : "", mark->ms);
		html_data_write_text(data, mark->name);
		putc('}', data->out);
	}
	putc(']', data->out);
	if (count < all)
		html_data_note_merged(data, "A timeline shows at most %s, evenly chosen.",
				      format_amount(limit, "mark").text);
}

/* Leaves out the marks. */
static struct timeline thin_out(const struct timeline *timeline, size_t point_limit)
{
	const struct timeline_point *points = timeline->points.items;
	size_t count = timeline->points.count;
	struct timeline thinned = { 0 };
	if (count > point_limit)
		thinned.step_ms = (points[count - 1].ms - points[0].ms) / point_limit + 1;
	for (size_t i = 0; i < count; i++)
		timeline_add(&thinned, &points[i]);
	return thinned;
}

void html_write_timeline(struct html_data *data, const struct timeline *timeline, const struct timeline *baseline,
			 size_t point_limit, size_t mark_limit)
{
	if (!timeline || !timeline->points.count) {
		fputs("\"timeline\":null", data->out);
		return;
	}
	AUTO(timeline_deinit) struct timeline thinned = thin_out(timeline, point_limit);
	fputs("\"timeline\":{", data->out);
	write_field(data, "times", &thinned, offsetof(struct timeline_point, ms));
	write_field(data, "live", &thinned, offsetof(struct timeline_point, live));
	write_field(data, "high", &thinned, offsetof(struct timeline_point, highest));
	write_curves(data, &thinned, baseline);
	write_marks(data, timeline, mark_limit);
	putc('}', data->out);
}
