/* Writing to the terminal: colours, figures in columns, and names that are made safe and short enough. */
#pragma once

#include "analyze/report/text.h"
#include "common/base/units.h"

enum style { STYLE_PLAIN, STYLE_HEADING, STYLE_FAINT, STYLE_WARNING };

struct screen {
	FILE *out;
	const struct profile *profile;
	const struct text_options *options;
};

/* For text of our own. */
void screen_print(const struct screen *screen, enum style style, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* For text from a recording. */
void screen_quote(const struct screen *screen, enum style style, const char *text);

/* A label, then the text wrapped to the screen's width, and a newline. */
void screen_paragraph(const struct screen *screen, enum style style, const char *label, const char *text);

/* These fit the name into what is left of the line after `column`. */
void screen_frame(const struct screen *screen, const struct frame *frame, size_t column);
void screen_site(const struct screen *screen, uint32_t site, size_t column);

/* With a plus sign in a diff. */
struct figure screen_cost(const struct screen *screen, enum cost cost, int64_t value);

/* "55%", "<1%", or nothing where it would mean nothing. */
struct figure format_share(int64_t part, int64_t whole);

/* Drops template and function arguments: "f<int>(char)" becomes "f<>()". The caller frees it. */
char *shorten_function(const char *name);
