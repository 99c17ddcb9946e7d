/* Shows progress on standard error, once the work has taken a while: as a bar on a terminal, and elsewhere as a line
 * now and then. The caller asks progress_is_due() as it goes, which costs one reading of the clock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct progress {
	const char *command;
	uint64_t next_ms; /* 0 if it is never shown. */
	bool on_terminal, is_drawn;
	char label[64];
};

struct progress progress_start(const char *command, bool wanted);
/* Names the work that starts now. */
void progress_begin(struct progress *progress, const char *format, ...) __attribute__((format(printf, 2, 3)));
bool progress_is_due(const struct progress *progress);
/* The share is from 0 to 1, or negative if it is not known. */
void progress_show(struct progress *progress, double share_done);
void progress_clear(struct progress *progress);
