/* The table of resident size: what the memory was for, at a few moments of the run. */
#include <stdlib.h>

#include "analyze/report/sections.h"

enum {
	MOMENTS = 3,
	SHORT_RUN_MS = 100,
	/* A part that is never one in this many of the whole gets no column, and counts as "other". */
	NOTABLE_SHARE = 100,
	/* A reading within one part in this many of the peak is called the highest. */
	NEAR_PEAK_SHARE = 20,
	/* A site is named if this much more of it is leaked than is resident. */
	NOTABLE_UNTOUCHED_BYTES = 1 << 20,
	UNTOUCHED_SITES = 2,
};

struct rows {
	struct resident_split items[MOMENTS + 2]; /* In order of time. */
	size_t count;
	bool is_split; /* Otherwise all that is private counts as "other". */
};

static struct resident_split row_at(const struct timeline_point *point, bool is_split)
{
	if (is_split)
		return point->split;
	struct resident_split row = { point->ms, point->resident, .live = point->live };
	row.parts[RESIDENT_FILES] = point->resident_files;
	row.parts[RESIDENT_PROFILER] = point->resident_profiler;
	row.parts[RESIDENT_OTHER] = MAX(point->resident - point->resident_files - point->resident_profiler, 0);
	return row;
}

/* A split from before a window still speaks for it, unless the process was larger then than ever in the window. */
static bool is_outdated(const struct profile *profile, const struct resident_split *row)
{
	const struct input *input = &profile->runs.items[0];
	return row->ms <= input->from_ms &&
	       (row->live - row->live / NEAR_PEAK_SHARE > input->peak_bytes ||
		row->resident - row->resident / NEAR_PEAK_SHARE > profile->peak_resident_bytes);
}

static void add_row(struct rows *rows, struct resident_split row, uint64_t closest_ms)
{
	size_t at = 0;
	for (size_t i = 0; i < rows->count; i++) {
		if ((uint64_t)llabs((int64_t)(rows->items[i].ms - row.ms)) <= closest_ms)
			return;
		at += rows->items[i].ms < row.ms;
	}
	if (!row.resident)
		return;
	for (size_t i = rows->count++; i > at; i--)
		rows->items[i] = rows->items[i - 1];
	rows->items[at] = row;
}

/* The highest reading may come after the program has freed its heap, and then does not show what the memory was for. */
static void add_fullest_row(struct rows *rows, const struct profile *profile, const struct resident_split *highest)
{
	const struct timeline *timeline = &profile->timeline;
	struct resident_split fullest = { 0 };
	for (size_t i = 0; i < timeline->points.count; i++) {
		struct resident_split row = row_at(&timeline->points.items[i], rows->is_split);
		if (row.live > fullest.live && !is_outdated(profile, &row))
			fullest = row;
	}
	bool is_missing = highest->live < fullest.live / 2;
	for (size_t i = 0; i < rows->count; i++)
		is_missing &= rows->items[i].live < fullest.live - fullest.live / NEAR_PEAK_SHARE;
	if (is_missing)
		add_row(rows, fullest, 0);
}

static struct rows choose_rows(const struct profile *profile, struct resident_split *highest)
{
	const struct input *input = &profile->runs.items[0];
	const struct timeline_point *points = profile->timeline.points.items;
	size_t count = profile->timeline.points.count;
	const struct resident_split *latest = &points[count - 1].split;
	struct rows rows = { .is_split = latest->resident && !is_outdated(profile, latest) };
	uint64_t span_ms = input->to_ms - input->from_ms;
	*highest =
		input->highest_split.resident ? input->highest_split : row_at(&input->at_peak_resident, rows.is_split);
	add_row(&rows, *highest, 0);
	for (size_t moment = 1, at = 0; moment <= MOMENTS && span_ms >= SHORT_RUN_MS; moment++) {
		while (at + 1 < count && points[at + 1].ms <= input->from_ms + span_ms * moment / MOMENTS)
			at++;
		struct resident_split row = row_at(&points[at], rows.is_split);
		if (!is_outdated(profile, &row))
			add_row(&rows, row, span_ms / 50);
	}
	if (span_ms >= SHORT_RUN_MS)
		add_fullest_row(&rows, profile, highest);
	return rows;
}

/* Moves the parts that get no column into "other". */
static void choose_columns(struct rows *rows, bool shown[RESIDENT_PART_COUNT])
{
	for (enum resident_part part = 0; part < RESIDENT_OTHER; part++) {
		shown[part] = rows->is_split && part == RESIDENT_HEAP;
		for (size_t i = 0; i < rows->count; i++)
			shown[part] |= rows->items[i].parts[part] > rows->items[i].resident / NOTABLE_SHARE;
		for (size_t i = 0; i < rows->count && !shown[part]; i++)
			rows->items[i].parts[RESIDENT_OTHER] += rows->items[i].parts[part];
	}
	/* KDE's files have only the total. */
	shown[RESIDENT_OTHER] = rows->is_split || shown[RESIDENT_FILES] || shown[RESIDENT_PROFILER];
}

static int column_width(enum resident_part part)
{
	return part == RESIDENT_INHERITED || part == RESIDENT_PROFILER ? 12 : 10;
}

static void write_heading(const struct screen *screen, const struct rows *rows, const bool *shown)
{
	screen_print(screen, STYLE_HEADING, "\nResident size\n");
	screen_print(screen, STYLE_FAINT, "%12s%11s%10s", "time", "live heap", "resident");
	char sign = '=';
	for (enum resident_part part = 0; part < RESIDENT_PART_COUNT; part++) {
		if (!shown[part])
			continue;
		char title[32];
		snprintf(title, sizeof title, "%c %s", sign,
			 part == RESIDENT_OTHER && !rows->is_split ? "private" : resident_part_name(part));
		screen_print(screen, STYLE_FAINT, "%*s", column_width(part), title);
		sign = '+';
	}
	putc('\n', screen->out);
}

/* Whether much is "other", in a process that had memory before it was recorded. */
static bool has_older_memory(const struct rows *rows, const struct input *input)
{
	bool older = input->attached, notable = false;
	for (const struct resident_split *row = rows->items; row < rows->items + rows->count; row++) {
		older |= row->parts[RESIDENT_INHERITED] + row->older > row->resident / 10;
		notable |= row->parts[RESIDENT_OTHER] > row->resident / 10;
	}
	return older && notable;
}

/* After a leak search: the sites whose size says least about the memory that they take. */
static void write_untouched_sites(const struct screen *screen)
{
	struct ranking sites = profile_rank_sites(screen->profile, COST_LEAKED, SIZE_MAX);
	for (size_t i = 0, written = 0; i < sites.count && written < UNTOUCHED_SITES; i++) {
		const int64_t *costs = screen->profile->sites.items[sites.items[i]].costs.of;
		if (costs[COST_LEAKED] - costs[COST_RESIDENT] < MAX(NOTABLE_UNTOUCHED_BYTES, costs[COST_LEAKED] / 2))
			continue;
		int column = fprintf(screen->out, "    Only %s of %s is resident for ",
				     format_bytes(costs[COST_RESIDENT]).text, format_bytes(costs[COST_LEAKED]).text);
		screen_site(screen, sites.items[i], column);
		putc('\n', screen->out);
		written++;
	}
	free(sites.items);
}

void resident_write(const struct screen *screen)
{
	const struct profile *profile = screen->profile;
	const struct input *input = &profile->runs.items[0];
	if (!profile->timeline.points.count || !input->at_peak_resident.resident || screen->options->peaks == CHOICE_NO)
		return;
	struct resident_split highest;
	struct rows rows = choose_rows(profile, &highest);
	bool shown[RESIDENT_PART_COUNT];
	choose_columns(&rows, shown);
	write_heading(screen, &rows, shown);
	int64_t peak = profile->peak_resident_bytes;
	bool shows_peak = highest.resident >= peak - peak / NEAR_PEAK_SHARE;
	for (const struct resident_split *row = rows.items; row < rows.items + rows.count; row++) {
		fprintf(screen->out, "%12s%11s%10s", screen_moment(screen, row->ms).text, format_bytes(row->live).text,
			format_bytes(row->resident).text);
		for (enum resident_part part = 0; part < RESIDENT_PART_COUNT; part++)
			if (shown[part])
				fprintf(screen->out, "%*s", column_width(part), format_bytes(row->parts[part]).text);
		fputs(shows_peak && row->ms == highest.ms ? "  highest\n" : "\n", screen->out);
	}
	if (!shows_peak)
		screen_print(screen, STYLE_FAINT, "    It reached %s at another moment.\n", format_bytes(peak).text);
	if (input->process_count > 1)
		screen_print(screen, STYLE_FAINT, "    A page that processes share counts for each of them.\n");
	if (rows.is_split && has_older_memory(&rows, input))
		screen_print(screen, STYLE_FAINT, "    Mappings and large blocks from before the %s count as other.\n",
			     input->attached ? "attach" : "fork");
	if (profile_knows_resident_sites(profile))
		write_untouched_sites(screen);
}
