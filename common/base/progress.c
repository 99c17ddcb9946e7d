#include "common/base/progress.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "common/base/units.h"

enum { DELAY_MS = 300, TERMINAL_INTERVAL_MS = 100, LOG_INTERVAL_MS = 5000 };

struct progress progress_start(const char *command, bool wanted)
{
	bool on_terminal = isatty(STDERR_FILENO);
	return (struct progress){ .command = command,
				  .next_ms = wanted ? monotonic_ms() + (on_terminal ? DELAY_MS : LOG_INTERVAL_MS) : 0,
				  .on_terminal = on_terminal };
}

void progress_begin(struct progress *progress, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	vsnprintf(progress->label, sizeof progress->label, format, args);
	va_end(args);
}

bool progress_is_due(const struct progress *progress)
{
	return progress->next_ms && monotonic_ms() >= progress->next_ms;
}

void progress_show(struct progress *progress, double share_done)
{
	static const char bar[] = "====================";
	int width = sizeof bar - 1, percent = (int)(share_done * 100);
	progress->next_ms = monotonic_ms() + (progress->on_terminal ? TERMINAL_INTERVAL_MS : LOG_INTERVAL_MS);
	progress->is_drawn = progress->on_terminal;
	if (share_done < 0)
		fprintf(stderr, progress->on_terminal ? "\r%s\033[K" : "%s\n", progress->label);
	else if (progress->on_terminal)
		fprintf(stderr, "\r[%-*.*s] %3d%% %s\033[K", width, percent * width / 100, bar, percent,
			progress->label);
	else
		fprintf(stderr, "%s: %s: %d%%\n", progress->command, progress->label, percent);
}

void progress_clear(struct progress *progress)
{
	if (progress->is_drawn)
		fputs("\r\033[K", stderr);
	progress->is_drawn = false;
}
