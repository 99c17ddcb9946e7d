/* A progress bar on standard error, which appears only once a read has taken a while. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct progress {
	uint64_t next_ms; /* 0 if it is never shown. */
	bool shown;
};

struct progress progress_start(bool wanted);
bool progress_is_due(struct progress *progress);
/* A total of 0 is unknown. */
void progress_show(struct progress *progress, uint64_t done_bytes, uint64_t total_bytes);
void progress_end(struct progress *progress);
