/* The processes that -p, --tree, --cgroup and --unit choose, and how far the attach to each has got. Processes come and
 * go, so the selection is brought up to date by scanning again. For heaptrack's only thread. */
#pragma once

#include "common/base/buffer.h"
#include "injector/command/options.h"

struct member {
	pid_t pid, parent;
	uint64_t start_ticks; /* Tells it from a later process with the same id. */
	bool is_named;        /* By -p. */
	enum { MEMBER_WAITING, MEMBER_ATTACHING, MEMBER_DONE } state;
	uint64_t due_ms; /* It waits until then. */
	unsigned tries;
};

struct selection {
	bool takes_descendants;
	ARRAY(char *) cgroups;
	ARRAY(struct member) members; /* Those named by -p in their order, and then the others from the oldest. */
};

/* Makes the first scan. Release the selection whether or not this works. */
bool selection_init(struct selection *selection, const struct options *options, struct error *err);
void selection_deinit(struct selection *selection);

/* Drops the members that have gone, and adds new ones, which are due at the given time. heaptrack's own processes are
 * never members. */
void selection_scan(struct selection *selection, uint64_t due_ms);

struct member *selection_find(const struct selection *selection, pid_t pid);

bool member_has_ended(const struct member *member);

/* Whether it still runs in its parent's memory, as between vfork and exec. Attaching would then change the parent. */
bool member_shares_memory(const struct member *member);

/* Counts the descendants that are no members, and appends the names of the first few to the text. */
size_t selection_describe_left_out(const struct selection *selection, struct buffer *text);
