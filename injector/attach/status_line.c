#include "injector/attach/status_line.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "common/base/macros.h"
#include "common/base/units.h"

void status_line_init(struct status_line *line, bool enabled)
{
	*line = (struct status_line){ .enabled = enabled };
}

void status_line_deinit(struct status_line *line)
{
	free(line->processes.items);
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

void status_line_update(struct status_line *line, pid_t pid, const struct control_totals *totals)
{
	/* Even an idle process reports every second, so one that is silent for this long has ended. */
	enum { SILENCE_MS = 3000 };
	struct process_progress now = { pid, *totals, .heard_ms = monotonic_ms() };
	struct control_totals before = { 0 };
	for (size_t i = line->processes.count; i-- > 0;) {
		struct process_progress *known = &line->processes.items[i];
		if (known->pid == pid)
			before = known->totals;
		if (known->pid == pid || now.heard_ms - known->heard_ms > SILENCE_MS)
			*known = line->processes.items[--line->processes.count];
	}
	if (totals->elapsed_ms > before.elapsed_ms && totals->allocations >= before.allocations)
		now.calls_per_second =
			(totals->allocations - before.allocations) * 1000 / (totals->elapsed_ms - before.elapsed_ms);
	*ARRAY_APPEND(&line->processes) = now;
	line->elapsed_ms = MAX(line->elapsed_ms, totals->elapsed_ms);
}

void status_line_show(struct status_line *line)
{
	if (!line->enabled || !line->processes.count || is_in_background())
		return;
	uint64_t live_bytes = 0, calls_per_second = 0;
	for (size_t i = 0; i < line->processes.count; i++) {
		live_bytes += line->processes.items[i].totals.live_bytes;
		calls_per_second += line->processes.items[i].calls_per_second;
	}
	char detail[64], text[192];
	if (line->processes.count == 1)
		snprintf(detail, sizeof detail, "peak %s",
			 format_bytes((int64_t)line->processes.items[0].totals.peak_bytes).text);
	else
		snprintf(detail, sizeof detail, "in %zu processes", line->processes.count);
	snprintf(text, sizeof text, "%s   live %s   %s   %s calls/s", format_duration(line->elapsed_ms).text,
		 format_bytes((int64_t)live_bytes).text, detail, format_count((int64_t)calls_per_second).text);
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
