#include "analyze/load/progress.h"

#include <stdio.h>

#include "common/base/macros.h"
#include "common/base/units.h"

enum { DELAY_MS = 300, INTERVAL_MS = 100 };

struct progress progress_start(bool wanted)
{
	return (struct progress){ .next_ms = wanted ? monotonic_ms() + DELAY_MS : 0 };
}

bool progress_is_due(struct progress *progress)
{
	return progress->next_ms && monotonic_ms() >= progress->next_ms;
}

void progress_show(struct progress *progress, uint64_t done_bytes, uint64_t total_bytes)
{
	static const char bar[] = "==============================";
	progress->next_ms = monotonic_ms() + INTERVAL_MS;
	progress->shown = true;
	if (!total_bytes) {
		fprintf(stderr, "\rReading: %s\033[K", format_bytes(done_bytes).text);
		return;
	}
	int width = sizeof bar - 1, percent = MIN(done_bytes, total_bytes) * 100 / total_bytes;
	fprintf(stderr, "\rReading [%-*.*s] %d%%\033[K", width, percent * width / 100, bar, percent);
}

void progress_end(struct progress *progress)
{
	if (progress->shown)
		fputs("\r\033[K", stderr);
	progress->shown = false;
}
