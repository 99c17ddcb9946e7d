#include "analyze/watch/view.h"

#include <inttypes.h>
#include <string.h>

#include "analyze/report/stacks.h"
#include "common/base/buffer.h"
#include "common/base/cleanup.h"
#include "common/base/clock_time.h"
#include "common/base/escape.h"
#include "common/base/units.h"
#include "common/format/record.h"

enum { NOTES_SHOWN = 3, SILENCE_WORTH_SAYING_MS = 3000, LEAST_NAME_WIDTH = 28 };

/* A narrow terminal drops the columns of lowest rank first. */
static const struct {
	const char *heading;
	char key;
	int width, rank;
} columns[VIEW_COLUMNS] = {
	[VIEW_LIVE] = { "LIVE", 'l', 9, 6 },
	[VIEW_CHANGE] = { "CHANGE", 'c', 11, 5 },
	[VIEW_GROWTH] = { "GROWTH", 'g', 11, 3 },
	[VIEW_PEAK] = { "PEAK", 'p', 9, 1 },
	[VIEW_RATE] = { "ALLOCS/S", 'r', 11, 4 },
	[VIEW_ALLOCATIONS] = { "ALLOCS", 'a', 14, 2 },
	[VIEW_TEMPORARY] = { "TEMPORARY", 't', 14, 0 },
};

struct sort_context {
	const struct follower *follower;
	enum view_column order;
};

static void clear_lines(struct view *view)
{
	for (size_t i = 0; i < view->lines.count; i++)
		free(view->lines.items[i].text);
	view->lines.count = 0;
}

void view_deinit(struct view *view)
{
	clear_lines(view);
	free(view->lines.items);
}

static size_t lines_left(const struct view *view)
{
	return (size_t)MAX(view->height, 0) - view->lines.count;
}

static __attribute__((format(printf, 3, 4))) void add_line(struct view *view, enum line_style style, const char *format,
							   ...)
{
	if (!lines_left(view))
		return;
	AUTO_FREE char *text = FORMAT_ARGUMENTS(format);
	*ARRAY_APPEND(&view->lines) = (struct view_line){ escape_for_terminal(text), style };
}

static int64_t site_value(const struct follower *follower, uint32_t index, enum view_column column)
{
	const struct site *site = &follower->profile.sites.items[index];
	const int64_t values[VIEW_COLUMNS] = {
		[VIEW_LIVE] = site->costs.of[COST_LEAKED],
		[VIEW_CHANGE] = follower->paces.items[index].bytes_per_second,
		[VIEW_GROWTH] = site->growth.bytes_per_second,
		[VIEW_PEAK] = site->costs.of[COST_PEAK],
		[VIEW_RATE] = follower->paces.items[index].allocations_per_second,
		[VIEW_ALLOCATIONS] = site->costs.of[COST_ALLOCATIONS],
		[VIEW_TEMPORARY] = site->costs.of[COST_TEMPORARY],
	};
	return values[column];
}

static int compare_sites(const void *first, const void *second, void *argument)
{
	const struct sort_context *context = argument;
	uint32_t a = *(const uint32_t *)first, b = *(const uint32_t *)second;
	const enum view_column keys[] = { context->order, VIEW_LIVE, VIEW_ALLOCATIONS };
	for (size_t i = 0; i < ARRAY_LENGTH(keys); i++) {
		int64_t of_a = site_value(context->follower, a, keys[i]),
			of_b = site_value(context->follower, b, keys[i]);
		if (of_a != of_b)
			return of_a > of_b ? -1 : 1;
	}
	return (a > b) - (a < b);
}

static struct ranking rank_sites(const struct view *view, const struct follower *follower)
{
	const struct profile *profile = &follower->profile;
	struct ranking ranking = { must_calloc(profile->sites.count, sizeof *ranking.items), 0 };
	for (uint32_t site = 0; site < profile->sites.count; site++) {
		const int64_t *costs = profile->sites.items[site].costs.of;
		if (costs[COST_ALLOCATIONS] || costs[COST_LEAKED])
			ranking.items[ranking.count++] = site;
	}
	struct sort_context context = { follower, view->order };
	qsort_r(ranking.items, ranking.count, sizeof *ranking.items, compare_sites, &context);
	return ranking;
}

static size_t selected_place(const struct view *view, const struct ranking *ranking)
{
	for (size_t place = 0; (view->pinned || view->shows_stack) && place < ranking->count; place++) {
		if (ranking->items[place] == view->selected_site)
			return place;
	}
	return 0;
}

void view_move(struct view *view, const struct follower *follower, long step)
{
	if (view->shows_stack) {
		view->first_frame_shown = MAX((long)view->first_frame_shown + step, 0);
		return;
	}
	struct ranking ranking = rank_sites(view, follower);
	if (ranking.count) {
		long place = MIN(MAX((long)selected_place(view, &ranking) + step, 0), (long)ranking.count - 1);
		view->selected_site = ranking.items[place];
		view->pinned = place > 0;
	}
	free(ranking.items);
}

void view_sort_by_key(struct view *view, int key)
{
	for (int column = 0; column < VIEW_COLUMNS; column++) {
		if (columns[column].key == key) {
			view->order = column;
			view->pinned = view->shows_stack = false;
		}
	}
}

static struct figure format_cell(enum view_column column, int64_t value)
{
	if (!value)
		return (struct figure){ "-" };
	if (column == VIEW_LIVE || column == VIEW_PEAK)
		return format_bytes(value);
	if (column != VIEW_CHANGE && column != VIEW_GROWTH)
		return format_count(value);
	struct figure rate;
	snprintf(rate.text, sizeof rate.text, "%s%.20s/s", value > 0 ? "+" : "", format_bytes(value).text);
	return rate;
}

static char *describe_run(const struct follower *follower)
{
	size_t count = follower->run.running_count;
	if (!follower->profile.inputs.count)
		return must_strdup("waiting for a recording");
	if (follower_silence_ms(follower) >= SILENCE_WORTH_SAYING_MS)
		return must_format("no news for %" PRIu64 " s", follower_silence_ms(follower) / 1000);
	return must_format("recording %s %s", format_count((int64_t)count).text, count == 1 ? "process" : "processes");
}

static char *describe_state(const struct view *view, const struct follower *follower)
{
	const struct input *input = follower_input(follower);
	if (view->paused)
		return must_strdup("paused");
	if (follower->follows_run && !follower_has_ended(follower))
		return describe_run(follower);
	if (strcmp(input->end_how, ENDING_EXIT) == 0 || strcmp(input->end_how, ENDING_SIGNAL) == 0)
		return must_format("ended (%s %" PRIu64 ")", input->end_how, input->end_code);
	if (follower_has_ended(follower))
		return *input->end_how ? must_format("ended (%s)", input->end_how) : must_strdup("ended");
	if (follower_silence_ms(follower) >= SILENCE_WORTH_SAYING_MS)
		return must_format("no news for %" PRIu64 " s", follower_silence_ms(follower) / 1000);
	return must_strdup("recording");
}

/* The heap over the whole run, each character the highest total in its stretch. */
static void add_sparkline(struct view *view, const struct timeline *timeline)
{
	enum { LEVELS = 8 };
	static const char *const blocks[LEVELS] = { "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };
	static const char *const plain[LEVELS] = { "_", ".", ":", "-", "=", "+", "*", "#" };
	size_t count = timeline->points.count, width = MIN((size_t)MAX(view->width, 0), count);
	int64_t peak = 1;
	for (size_t point = 0; point < count; point++)
		peak = MAX(peak, timeline->points.items[point].highest);
	AUTO(buffer_deinit) struct buffer line = { 0 };
	for (size_t cell = 0; cell < width; cell++) {
		int64_t highest = 0;
		for (size_t point = cell * count / width; point < (cell + 1) * count / width; point++)
			highest = MAX(highest, timeline->points.items[point].highest);
		int level = MIN((int)((double)highest / (double)peak * LEVELS), LEVELS - 1);
		buffer_printf(&line, "%s", (view->unicode ? blocks : plain)[level]);
	}
	add_line(view, LINE_PLAIN, "%s", width ? line.bytes : "");
}

static void add_summary(struct view *view, const struct follower *follower)
{
	const struct profile *profile = &follower->profile;
	const struct input *input = follower_input(follower);
	const int64_t *totals = profile->totals.of;
	AUTO_FREE char *state = describe_state(view, follower);
	struct figure since = input->part ? format_clock_time_as(" since %T", input->started_unix_ms + input->start_ms)
					  : (struct figure){ "" };
	add_line(view, LINE_TITLE, "%s%s, %s: %s", format_duration(input->duration_ms).text, since.text, state,
		 *input->command ? input->command : follower->path);

	const struct timeline *timeline = &profile->timeline;
	int64_t resident = timeline->points.count ? timeline->points.items[timeline->points.count - 1].resident : 0;
	add_line(view, LINE_PLAIN, "live %s in %s blocks   peak %s   resident %s   mapped %s",
		 format_bytes(totals[COST_LEAKED]).text, format_count(totals[COST_LEAKED_BLOCKS]).text,
		 format_bytes(totals[COST_PEAK]).text, format_bytes(resident).text,
		 format_bytes(totals[COST_MAPPED]).text);
	add_line(view, LINE_PLAIN, "allocations %s (%s/s)   temporary %s   suppressed %s",
		 format_count(totals[COST_ALLOCATIONS]).text,
		 format_count(follower->total_pace.allocations_per_second).text,
		 format_count(totals[COST_TEMPORARY]).text, format_bytes(profile->suppressed_bytes).text);
	add_sparkline(view, timeline);
	for (size_t i = 0, shown = 0; i < profile->notes.count && shown < NOTES_SHOWN; i++) {
		/* That a recording in progress is incomplete goes without saying. */
		bool obvious =
			!follower_has_ended(follower) && strstr(profile->notes.items[i].text, "still being written");
		if (profile->notes.items[i].warning && !obvious) {
			add_line(view, LINE_WARNING, "%s", profile->notes.items[i].text);
			shown++;
		}
	}
}

static void choose_columns(const struct view *view, bool shown[VIEW_COLUMNS])
{
	int room = view->width - LEAST_NAME_WIDTH - columns[view->order].width;
	shown[view->order] = true;
	for (int rank = VIEW_COLUMNS - 1; rank >= 0; rank--) {
		for (int column = 0; column < VIEW_COLUMNS; column++) {
			if (columns[column].rank == rank && !shown[column]) {
				room -= columns[column].width;
				shown[column] = room >= 0;
			}
		}
	}
}

/* Lets the report's writers draw into memory, fitted to the view's width. */
struct canvas {
	struct text_options options;
	struct screen screen;
	char *text;
	size_t length;
};

static void canvas_open(struct canvas *canvas, const struct view *view, const struct profile *profile)
{
	*canvas = (struct canvas){ .options.width = MAX(view->width, 0) };
	canvas->screen =
		(struct screen){ open_memstream(&canvas->text, &canvas->length), profile, &canvas->options, NULL };
	if (!canvas->screen.out)
		out_of_memory();
}

/* Returns what was drawn, which the caller frees. */
static char *canvas_close(struct canvas *canvas)
{
	if (fclose(canvas->screen.out) != 0)
		out_of_memory();
	return canvas->text;
}

static void add_heading(struct view *view, const bool shown[VIEW_COLUMNS])
{
	AUTO(buffer_deinit) struct buffer line = { 0 };
	for (int column = 0; column < VIEW_COLUMNS; column++) {
		struct figure heading;
		snprintf(heading.text, sizeof heading.text, "%s%s", column == (int)view->order ? "*" : "",
			 columns[column].heading);
		if (shown[column])
			buffer_printf(&line, "%*s", columns[column].width, heading.text);
	}
	add_line(view, LINE_HEADING, "%s  SITE", line.bytes);
}

static void add_site(struct view *view, const struct follower *follower, uint32_t site, const bool shown[VIEW_COLUMNS])
{
	AUTO(buffer_deinit) struct buffer line = { 0 };
	for (int column = 0; column < VIEW_COLUMNS; column++) {
		if (shown[column])
			buffer_printf(&line, " %*s", columns[column].width - 1,
				      format_cell(column, site_value(follower, site, column)).text);
	}
	struct canvas canvas;
	canvas_open(&canvas, view, &follower->profile);
	screen_site(&canvas.screen, site, line.length + 2);
	AUTO_FREE char *name = canvas_close(&canvas);
	bool selected = view->selectable && site == view->selected_site;
	add_line(view, selected ? LINE_SELECTED : LINE_PLAIN, "%s  %s", line.bytes, name);
}

/* The selected site's stack with the most of what the view is sorted by. */
static void add_stack(struct view *view, const struct profile *profile)
{
	static const enum cost cost_of_column[VIEW_COLUMNS] = { COST_LEAKED,   COST_LEAKED,      COST_LEAKED,
								COST_PEAK,     COST_ALLOCATIONS, COST_ALLOCATIONS,
								COST_TEMPORARY };
	enum cost cost = cost_of_column[view->order];
	const struct row *largest = NULL;
	size_t stack_count = 0, depth = 0;
	for (const struct row *row = profile->rows.items; row < profile->rows.items + profile->rows.count; row++) {
		if (row->site != view->selected_site || row->hidden)
			continue;
		stack_count++;
		if (!largest || row_cost(profile, row, cost) > row_cost(profile, largest, cost))
			largest = row;
	}
	if (!largest)
		return;
	add_line(view, LINE_TITLE, "Largest of %s stacks: %s live, %s allocations", format_count(stack_count).text,
		 format_bytes(row_cost(profile, largest, COST_LEAKED)).text,
		 format_count(row_cost(profile, largest, COST_ALLOCATIONS)).text);
	struct canvas canvas;
	canvas_open(&canvas, view, profile);
	stack_write(&canvas.screen, largest, STACK_FOLDED, 2);
	AUTO_FREE char *text = canvas_close(&canvas);
	for (const char *pos = text; *pos; pos++)
		depth += *pos == '\n';
	view->first_frame_shown = MIN(view->first_frame_shown, depth - MIN(depth, lines_left(view)));
	char *rest = text;
	for (size_t i = 0; i < depth; i++) {
		const char *line = strsep(&rest, "\n");
		if (i >= view->first_frame_shown)
			add_line(view, LINE_PLAIN, "%s", line);
	}
}

static void add_sites(struct view *view, const struct follower *follower, const struct ranking *ranking)
{
	bool shown[VIEW_COLUMNS] = { false };
	choose_columns(view, shown);
	add_heading(view, shown);
	if (!ranking->count) {
		add_line(view, LINE_PLAIN, "No allocations yet.");
		return;
	}
	size_t selected = selected_place(view, ranking), room = MAX(lines_left(view), 1);
	view->selected_site = ranking->items[selected];
	if (view->shows_stack) {
		add_site(view, follower, view->selected_site, shown);
		add_stack(view, &follower->profile);
		return;
	}
	view->first_site_shown = MAX(MIN(view->first_site_shown, selected) + room, selected + 1) - room;
	for (size_t place = view->first_site_shown; place < ranking->count && lines_left(view); place++)
		add_site(view, follower, ranking->items[place], shown);
}

void view_render(struct view *view, const struct follower *follower)
{
	clear_lines(view);
	add_summary(view, follower);
	struct ranking ranking = rank_sites(view, follower);
	add_sites(view, follower, &ranking);
	free(ranking.items);
}
