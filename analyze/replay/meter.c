#include "analyze/replay/meter.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "common/base/units.h"

enum { DELAY_MS = 300, TERMINAL_INTERVAL_MS = 100, LOG_INTERVAL_MS = 5000 };

struct meter meter_start(bool wanted)
{
	bool on_terminal = isatty(STDERR_FILENO);
	return (struct meter){ .next_ms = wanted ? monotonic_ms() + (on_terminal ? DELAY_MS : LOG_INTERVAL_MS) : 0,
			       .on_terminal = on_terminal };
}

void meter_begin(struct meter *meter, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	vsnprintf(meter->label, sizeof meter->label, format, args);
	va_end(args);
}

bool meter_is_due(const struct meter *meter)
{
	return meter->next_ms && monotonic_ms() >= meter->next_ms;
}

void meter_show(struct meter *meter, double share_done)
{
	static const char bar[] = "====================";
	int width = sizeof bar - 1, percent = (int)(share_done * 100);
	meter->next_ms = monotonic_ms() + (meter->on_terminal ? TERMINAL_INTERVAL_MS : LOG_INTERVAL_MS);
	meter->is_drawn = meter->on_terminal;
	if (meter->on_terminal)
		fprintf(stderr, "\r[%-*.*s] %3d%% %s\033[K", width, percent * width / 100, bar, percent, meter->label);
	else
		fprintf(stderr, "heaptrack-replay: %s: %d%%\n", meter->label, percent);
}

void meter_clear(struct meter *meter)
{
	if (meter->is_drawn)
		fputs("\r\033[K", stderr);
	meter->is_drawn = false;
}
