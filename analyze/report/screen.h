/* Writing to the terminal: colours, figures in columns, and names that are made safe and short enough. */
#pragma once

#include <stdio.h>

#include "analyze/profile/profile.h"
#include "common/base/names.h"
#include "common/base/units.h"

/* The report decides what is left at CHOICE_AUTO. */
enum choice { CHOICE_AUTO, CHOICE_NO, CHOICE_YES };

/* A limit that was not given. */
#define LIMIT_AUTO SIZE_MAX

struct text_options {
	enum choice peaks, leaks, calls, temporary, threads, suppressions;
	enum choice merge, shorten_templates, source;
	size_t site_limit;  /* Rows of a table. */
	size_t stack_limit; /* Stacks for each site in a table. */
	bool details;
	const char *filter_function;
	bool colour;
	size_t width; /* 0 for no limit. */
};

enum style { STYLE_PLAIN, STYLE_HEADING, STYLE_FAINT, STYLE_WARNING };

/* The frames whose source line a report has shown. */
struct quoted_lines {
	const struct frame *frames[6];
	size_t count;
};

struct screen {
	FILE *out;
	const struct profile *profile;
	const struct text_options *options;
	struct quoted_lines *quoted; /* NULL to show no source. */
};

/* For text of our own. */
void screen_print(const struct screen *screen, enum style style, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* For text from a recording. */
void screen_quote(const struct screen *screen, enum style style, const char *text);

/* A label, then the text wrapped to the screen's width, and a newline. */
void screen_paragraph(const struct screen *screen, enum style style, const char *label, const char *text);

/* These fit the name into what is left of the line after `column`, and return its length. The function is shortened,
 * and never its file or line number. */
size_t screen_frame(const struct screen *screen, const struct frame *frame, size_t column);
size_t screen_site(const struct screen *screen, uint32_t site, size_t column);

/* A whole line: the source, indented to `column` and cut to fit. */
void screen_source_line(const struct screen *screen, const char *source, size_t column);

/* With a plus sign in a diff. */
struct figure screen_cost(const struct screen *screen, enum cost cost, int64_t value);

/* Whether moments are given as times of day, which they are in a run that is rotated or long. */
bool screen_shows_clock(const struct screen *screen);

/* "1.50 s", "03:00:15", or "01-05 03:00" in a report on more than a day. */
struct figure screen_moment(const struct screen *screen, uint64_t ms);

/* "55%", "<1%", or nothing where it would mean nothing. */
struct figure format_share(int64_t part, int64_t whole);
