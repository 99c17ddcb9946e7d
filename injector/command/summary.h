/* The lines that heaptrack prints at the end: the totals, the other processes, and the command to run next. */
#pragma once

#include "common/base/memory.h"
#include "common/protocol/control.h"
#include "injector/command/options.h"

/* What the collector has reported, and where the files are. The first process's result comes first if it has one. */
struct summary {
	char *output_name, *children_name;
	ARRAY(struct control_message) results, still_running;
	uint64_t recording_count;
	struct control_totals lost_in_children;
};

static inline bool summary_has_first(const struct summary *summary)
{
	return summary->results.count && summary->results.items[0].is_first;
}

void summary_print(const struct summary *summary, const struct options *options, pid_t collector);
