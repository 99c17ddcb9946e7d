/* Where glibc keeps each thread's stack, thread-local storage and descriptor, found without debug symbols. */
#pragma once

#include "common/heap/address_space.h"

struct thread_layout {
	const struct thread_state *state;    /* NULL for a thread that has ended, whose stack glibc keeps for reuse. */
	uint64_t descriptor, thread_pointer; /* 0 for a thread that glibc did not start. */
	struct range stack;                  /* All of it, with `storage` at its top in all but the first thread. */
	struct range storage;                /* The static thread-local storage and the descriptor. */
	struct range live_storage;           /* The part of that which still counts. */
};

struct thread_layouts {
	ARRAY(struct thread_layout) list;
};

void thread_layouts_find(struct thread_layouts *layouts, struct address_space *space);
void thread_layouts_deinit(struct thread_layouts *layouts);
