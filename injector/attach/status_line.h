/* One line on the terminal that keeps showing the figures of a running recording. */
#pragma once

#include <stdbool.h>

#include "common/base/memory.h"
#include "common/protocol/control.h"

struct process_progress {
	pid_t pid;
	struct control_totals totals;
	uint64_t calls_per_second, heard_ms;
};

struct status_line {
	bool enabled;
	int width_shown;
	uint64_t elapsed_ms;
	ARRAY(struct process_progress) processes;
};

void status_line_init(struct status_line *line, bool enabled);
void status_line_deinit(struct status_line *line);
void status_line_update(struct status_line *line, pid_t pid, const struct control_totals *totals);

/* For several processes it shows the sums, and no peak: their peaks were at different moments. */
void status_line_show(struct status_line *line);

/* Call before printing anything else. */
void status_line_clear(struct status_line *line);
