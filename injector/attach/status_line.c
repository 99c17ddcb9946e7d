#include "injector/attach/status_line.h"

#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "common/base/macros.h"
#include "common/base/units.h"

void status_line_init(struct status_line *line, bool wanted)
{
	*line = (struct status_line){ .enabled = wanted && isatty(STDERR_FILENO) };
}

/* A job in the background must not write over what the user types. */
static bool is_in_background(void)
{
	pid_t foreground = tcgetpgrp(STDERR_FILENO);
	return foreground > 0 && foreground != getpgrp();
}

/* A line that wraps could not be drawn over. */
static int fit_to_terminal(int width)
{
	struct winsize size;
	return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? MIN(width, size.ws_col - 1) : width;
}

void status_line_show(struct status_line *line, const struct control_totals *totals)
{
	if (totals->elapsed_ms > line->previous.elapsed_ms && totals->allocations >= line->previous.allocations)
		line->calls_per_second = (totals->allocations - line->previous.allocations) * 1000 /
					 (totals->elapsed_ms - line->previous.elapsed_ms);
	line->previous = *totals;
	if (!line->enabled || is_in_background())
		return;
	char text[192];
	snprintf(text, sizeof text, "%s   live %s   peak %s   %s calls/s", format_duration(totals->elapsed_ms).text,
		 format_bytes((int64_t)totals->live_bytes).text, format_bytes((int64_t)totals->peak_bytes).text,
		 format_count((int64_t)line->calls_per_second).text);
	line->width_shown = fit_to_terminal((int)strlen(text));
	fprintf(stderr, "\r%.*s", line->width_shown, text);
}

void status_line_clear(struct status_line *line)
{
	/* Two more, for the ^C that the terminal may have echoed. */
	if (line->width_shown && !is_in_background())
		fprintf(stderr, "\r%*s\r", fit_to_terminal(line->width_shown + 2), "");
	line->width_shown = 0;
}
