/* Records how much of a process is resident, and now and then what that memory is for.
 *
 * The kernel's totals are cheap, and are read at every tick. A split walks page tables, so it is made only when
 * something has changed, and within a small share of the time. Only the thread that drains the process may call. */
#pragma once

#include "collector/drain/merge.h"
#include "common/allocators/allocator_role.h"

struct resident_state {
	uint64_t ms, private_pages, live_bytes;
};

struct resident_size {
	pid_t pid, tid; /* The process and a live thread of it, as /proc numbers them. */
	int statm_fd;
	bool is_child;
	enum allocator_role built_in; /* For the owner to set, as in struct entry_plans. */
	bool may_use_built_in;        /* A block of it has been seen, or may be older than an attach. */
	bool uses_both_allocators;    /* One that is built in beside glibc's has had a notable share of the blocks. */
	uint64_t pages;               /* At the latest reading; 0 before the first. */
	uint64_t older_pages;         /* The private ones that it had before the recording began. */
	/* The kernel's high-water mark or the highest reading, and when the mark was last looked at. */
	uint64_t highest_pages, highest_checked_ms;
	struct resident_state at_split, at_change; /* The latest split, and the latest notable change. */
	uint64_t next_split_ms;
};

/* Call it while the process still waits for its welcome. */
void resident_size_init(struct resident_size *size, pid_t pid, bool attached, bool is_first);
void resident_size_deinit(struct resident_size *size);

/* Makes the next readings complete, for a file that has none yet. */
void resident_size_begin_part(struct resident_size *size);

enum resident_occasion { RESIDENT_AT_TICK, RESIDENT_AT_FLUSH, RESIDENT_AT_END };

/* Adds the records to the ledger's chunk. It adds none once the process has no memory. */
void resident_size_record(struct resident_size *size, const struct merge *merge, enum resident_occasion occasion);
