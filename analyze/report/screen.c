#include "analyze/report/screen.h"

#include <ctype.h>
#include <stdarg.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/escape.h"

enum { PARAGRAPH_COLUMNS = 110, SHORTEST_NAME_BYTES = 24 };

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

static bool ends_with_operator(const char *name, size_t length)
{
	while (length && name[length - 1] == '<')
		length--;
	return length >= strlen("operator") && memcmp(name + length - strlen("operator"), "operator", 8) == 0;
}

/* The bracket that closes the one at `open`, or NULL. */
static const char *find_closing(const char *open)
{
	char close = *open == '<' ? '>' : ')';
	int depth = 0;
	for (const char *pos = open; *pos; pos++) {
		depth += (*pos == *open) - (*pos == close && pos[-1] != '-');
		if (depth == 0)
			return pos;
	}
	return NULL;
}

/* Arguments follow a name. That spares "<main>", "(anonymous namespace)" and Rust's "<T as Trait>". */
static bool opens_arguments(const char *name, const char *pos)
{
	if (pos == name || (*pos != '<' && *pos != '('))
		return false;
	if (ends_with_operator(name, pos - name))
		return *pos == '(';
	return isalnum((unsigned char)pos[-1]) || strchr("_>])=", pos[-1]);
}

char *shorten_function(const char *name)
{
	char *shortened = must_strdup(name), *out = shortened;
	bool balanced = true;
	for (const char *pos = name; *pos; pos++) {
		*out++ = *pos;
		if (!balanced || !opens_arguments(name, pos))
			continue;
		const char *closing = find_closing(pos);
		if ((balanced = closing != NULL))
			*out++ = *(pos = closing);
	}
	*out = '\0';
	return shortened;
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

void screen_frame(const struct screen *screen, const struct frame *frame, size_t column)
{
	bool shorten = screen->options->shorten_templates != CHOICE_NO && !frame->script;
	AUTO_FREE char *function = shorten ? shorten_function(frame->function) : must_strdup(frame->function);
	AUTO_FREE char *whole = frame_describe(frame, function);
	size_t width = screen->options->width, needed = column + strlen(whole);
	if (shorten && width && needed > width)
		cut_start(function, needed - width);
	AUTO_FREE char *fitted = frame_describe(frame, function);
	screen_quote(screen, STYLE_PLAIN, fitted);
}

void screen_site(const struct screen *screen, uint32_t site, size_t column)
{
	const struct profile *profile = screen->profile;
	const struct frame *frame = &profile->frames.items[profile->sites.items[site].frame];
	if (profile->grouping == GROUP_BY_FILE || profile->grouping == GROUP_BY_MODULE)
		screen_quote(screen, STYLE_PLAIN, frame->function);
	else
		screen_frame(screen, frame, column);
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
