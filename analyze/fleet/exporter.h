/* The work of heaptrack-export: one loop that reads the run, makes its profiles, and pushes and serves them. */
#pragma once

#include "analyze/fleet/feed.h"
#include "analyze/fleet/listener.h"
#include "analyze/fleet/pusher.h"
#include "common/process/process_watch.h"

/* It must not move while in use. */
struct exporter {
	const struct export_options *options;
	struct feed feed;
	int signal_fd;
	struct process_watch process; /* That of --pid. */
	uint64_t discover_at_ms, refresh_at_ms;
	uint64_t running_at_ms; /* When a process was last seen running, or 0. */
	bool file_has_ended;

	struct pusher pusher;
	struct samples unsent; /* The allocations since the previous push. */
	bool unsent_is_merged;
	uint64_t push_at_ms, pushed_ms, pushed_unix_ms;
	struct file_head pushed_end; /* Of the last process whose final figures have been pushed. */

	struct listener *listener;
	struct samples cumulative; /* All allocations so far. */
	bool cumulative_is_merged;
};

/* Checks the options, with no use of the network or the recordings. Release it whether or not this succeeds. */
bool exporter_init(struct exporter *exporter, const struct export_options *options, struct error *err);
void exporter_deinit(struct exporter *exporter);

/* Reads what is there, and starts to listen. */
bool exporter_start(struct exporter *exporter, struct error *err);

/* Runs until a signal or the end. Returns false if the last profile was not delivered, which it has then said. */
bool exporter_run(struct exporter *exporter);
