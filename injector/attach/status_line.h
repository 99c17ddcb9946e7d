/* One line on the terminal that keeps showing the figures of a running recording. */
#pragma once

#include <stdbool.h>

#include "common/protocol/control.h"

struct status_line {
	bool enabled;
	int width_shown;
	struct control_totals previous;
	uint64_t calls_per_second;
};

/* The line stays off unless standard error is a terminal. */
void status_line_init(struct status_line *line, bool wanted);
void status_line_show(struct status_line *line, const struct control_totals *totals);

/* Call before printing anything else. */
void status_line_clear(struct status_line *line);
