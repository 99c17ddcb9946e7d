/* Progress on standard error, once the work has taken a while: a bar on a terminal, and elsewhere a line now and then.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct meter {
	uint64_t next_ms; /* 0 if it is never shown. */
	bool on_terminal, is_drawn;
	char label[64];
};

struct meter meter_start(bool wanted);
void meter_begin(struct meter *meter, const char *format, ...) __attribute__((format(printf, 2, 3)));
bool meter_is_due(const struct meter *meter);
void meter_show(struct meter *meter, double share_done);
void meter_clear(struct meter *meter);
