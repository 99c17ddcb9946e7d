/* Brings the processes of a selection into one session. The first one that can be attached to starts the session and
 * gets the output's name. The others are attached to by worker processes, a few at a time, so that one which comes to
 * no safe point holds up no other.
 *
 * A process that is recorded brings its later children along, but one that is still waiting does not. So the selection
 * is scanned again until nothing new turns up; that is the gathering. Afterwards it is scanned at long intervals, for
 * processes that have entered the control group or whose parent was refused. For heaptrack's only thread. */
#pragma once

#include <poll.h>

#include "injector/attach/selection.h"
#include "injector/command/session.h"

enum { GROUP_MOST_WORKERS = 32 };

struct group_worker {
	pid_t pid, target;
	int outcome_fd;
	uint64_t start_ms;
};

struct group {
	struct selection selection;
	struct session session;
	struct group_worker workers[GROUP_MOST_WORKERS];
	size_t worker_count, attached_count, refused_count;
	char first_name[64];
	uint64_t longest_hold_ns;
	bool is_gathering, has_noted_late_refusal;
	unsigned gathering_scans;
	uint64_t scan_ms; /* When the next scan is due. */
};

/* Release the group whether or not this works. */
bool group_init(struct group *group, const struct options *options, struct error *err);
void group_deinit(struct group *group);

/* Starts the session, and prints each refusal on the way. Gives up if a blocked signal asks heaptrack to end. */
bool group_attach_first(struct group *group);

/* Takes the outcomes of finished workers, scans, and starts more. Returns the milliseconds until it is needed again, or
 * -1. It is needed sooner if one of the sources becomes readable. */
int group_advance(struct group *group);

/* Gives at most GROUP_MOST_WORKERS. */
size_t group_sources(const struct group *group, struct pollfd *sources);
