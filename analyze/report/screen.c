#include "analyze/report/screen.h"

#include <stdarg.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/clock_time.h"
#include "common/base/escape.h"

enum { PARAGRAPH_COLUMNS = 110, SHORTEST_NAME_BYTES = 8, SOURCE_BYTES = 80 };

void screen_print(const struct screen *screen, enum style style, const char *format, ...)
{
	static const char *const codes[] = { [STYLE_HEADING] = "1", [STYLE_FAINT] = "2", [STYLE_WARNING] = "1;33" };
	bool styled = screen->options->colour && style != STYLE_PLAIN;
	if (styled)
		fprintf(screen->out, "\033[%sm", codes[style]);
	va_list args;
	va_start(args, format);
	vfprintf(screen->out, format, args);
	va_end(args);
	if (styled)
		fputs("\033[0m", screen->out);
}

void screen_quote(const struct screen *screen, enum style style, const char *text)
{
	AUTO_FREE char *safe = escape_for_terminal(text);
	screen_print(screen, style, "%s", safe);
}

void screen_paragraph(const struct screen *screen, enum style style, const char *label, const char *text)
{
	AUTO_FREE char *safe = escape_for_terminal(text);
	size_t width = screen->options->width ? MIN(screen->options->width, PARAGRAPH_COLUMNS) : SIZE_MAX;
	size_t column = strlen(label);
	screen_print(screen, style, "%s", label);
	for (const char *word = safe; *word; word += *word == ' ') {
		size_t length = strcspn(word, " ");
		if (column + 1 + length > width) {
			fputs("\n ", screen->out);
			column = 1;
		}
		fprintf(screen->out, " %.*s", (int)length, word);
		column += 1 + length;
		word += length;
	}
	putc('\n', screen->out);
}

/* Keeps the end, where a C++ name says most. */
static void cut_start(char *name, size_t excess)
{
	size_t length = strlen(name);
	if (length <= SHORTEST_NAME_BYTES)
		return;
	const char *kept = name + MIN(excess, length - SHORTEST_NAME_BYTES) + strlen("...");
	while ((*kept & 0xc0) == 0x80)
		kept++;
	memset(name, '.', strlen("..."));
	memmove(name + strlen("..."), kept, strlen(kept) + 1);
}

size_t screen_frame(const struct screen *screen, const struct frame *frame, size_t column)
{
	bool shorten = screen->options->shorten_templates != CHOICE_NO && !frame->script;
	AUTO_FREE char *chosen = shorten ? name_for_screen(frame->function) : must_strdup(frame->function);
	AUTO_FREE char *function = escape_for_terminal(chosen);
	AUTO_FREE char *whole = frame_describe(frame, function);
	size_t width = screen->options->width, needed = column + strlen(whole);
	if (shorten && width && needed > width)
		cut_start(function, needed - width);
	AUTO_FREE char *fitted = frame_describe(frame, function);
	screen_quote(screen, STYLE_PLAIN, fitted);
	return strlen(fitted);
}

static size_t write_site(const struct screen *screen, uint32_t index, size_t column)
{
	static const char joint[] = ", under ";
	const struct profile *profile = screen->profile;
	const struct site *site = &profile->sites.items[index];
	const struct frame *frame = &profile->frames.items[site->frame];
	if (profile->grouping == GROUP_BY_FILE || profile->grouping == GROUP_BY_MODULE) {
		screen_quote(screen, STYLE_PLAIN, frame->function);
		return strlen(frame->function);
	}
	if (!site->own || site->own - 1 == site->frame)
		return screen_frame(screen, frame, column);
	const struct frame *own = &profile->frames.items[site->own - 1];
	AUTO_FREE char *own_place = frame_describe(own, "");
	size_t used = screen_frame(screen, frame, column + strlen(joint) + SHORTEST_NAME_BYTES + strlen(own_place));
	screen_print(screen, STYLE_FAINT, "%s", joint);
	used += strlen(joint);
	return used + screen_frame(screen, own, column + used);
}

size_t screen_site(const struct screen *screen, uint32_t site, size_t column)
{
	static const char joint[] = " in ";
	const char *process = profile_site_process(screen->profile, site);
	size_t extra = process ? strlen(joint) + strlen(process) : 0, used = write_site(screen, site, column + extra);
	if (process) {
		screen_print(screen, STYLE_FAINT, "%s", joint);
		screen_quote(screen, STYLE_PLAIN, process);
	}
	return used + extra;
}

bool screen_shows_clock(const struct screen *screen)
{
	enum { LONG_RUN_MS = 10 * 60 * 1000 };
	const struct input *run = profile_only_run(screen->profile);
	return run && run->started_unix_ms && (run->part || run->to_ms >= LONG_RUN_MS);
}

struct figure screen_moment(const struct screen *screen, uint64_t ms)
{
	enum { DAY_MS = 24 * 60 * 60 * 1000 };
	if (!screen_shows_clock(screen))
		return format_duration(ms);
	const struct input *run = profile_only_run(screen->profile);
	return format_clock_time_as(run->to_ms - run->from_ms < DAY_MS ? "%T" : "%m-%d %R", run->started_unix_ms + ms);
}

void screen_source_line(const struct screen *screen, const char *source, size_t column)
{
	static const char margin[] = "  | ";
	size_t width = screen->options->width ?: SIZE_MAX, start = column + strlen(margin);
	size_t room = MIN(MAX(width, start + SHORTEST_NAME_BYTES) - start, SOURCE_BYTES);
	AUTO_FREE char *safe = escape_for_terminal(source);
	size_t length = strlen(safe) > room ? room - strlen("...") : strlen(safe);
	while ((safe[length] & 0xc0) == 0x80)
		length--;
	screen_print(screen, STYLE_FAINT, "%*s%s%.*s%s", (int)column, "", margin, (int)length, safe,
		     safe[length] ? "..." : "");
	putc('\n', screen->out);
}

struct figure screen_cost(const struct screen *screen, enum cost cost, int64_t value)
{
	struct figure figure = cost_is_bytes(cost) ? format_bytes(value) : format_count(value);
	if (screen->profile->is_diff && value > 0) {
		memmove(figure.text + 1, figure.text, sizeof figure.text - 1);
		figure.text[0] = '+';
	}
	return figure;
}

struct figure format_share(int64_t part, int64_t whole)
{
	struct figure figure = { "" };
	if (whole <= 0 || part < 0 || part > whole)
		return figure;
	double percent = 100.0 * part / whole;
	if (part && percent < 1)
		return (struct figure){ "<1%" };
	snprintf(figure.text, sizeof figure.text, "%.0f%%", part < whole ? MIN(percent, 99) : percent);
	return figure;
}
