/* The memory that heaptrack-replay shares with the player, the process that makes the calls. The two take turns: the
 * command writes a batch of calls and sends a byte, then the player plays the batch and answers with a byte. So they
 * never use the mailbox at once, and reading the file is no part of what is measured. */
#pragma once

#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define PLAYER_FILE_NAME "heaptrack-player"

enum { PLAYER_MAILBOX_FD = 3, PLAYER_SOCKET_FD = 4 };

enum { BATCH_ENTRIES = 1 << 16 };

enum call_type {
	CALL_MALLOC,
	CALL_CALLOC,
	CALL_REALLOC_NULL,
	CALL_NEW,
	CALL_ALIGNED,
	CALL_NEW_ALIGNED,
	CALL_REALLOC,
	CALL_FREE,
	CALL_DELETE,
	CALL_DELETE_ALIGNED,
	CALL_TYPES,

	DIRECTIVE_OLD_SIZE = CALL_TYPES, /* The old size in the realloc that follows, whose pages need no touching. */
	DIRECTIVE_WAIT,                  /* Until the gate `slot` is open. */
	DIRECTIVE_JUMP,                  /* To the entry `slot`. */
	DIRECTIVE_NEW_THREAD,            /* The thread ends, and a new one takes over the worker. */
	DIRECTIVE_END,
};

struct entry {
	uint64_t size : 48, type : 8, alignment_log2 : 8;
	uint32_t slot;
	uint32_t gate; /* The gate to arrive at after this entry, or 0. */
};

/* A gate holds twice the arrivals that it still awaits, plus 1 if a thread sleeps on it. */
enum { GATE_SLEEPER = 1, GATE_ARRIVAL = 2 };

/* A worker has one thread at a time. The player's main thread has the first. */
enum { MAIN_WORKER = 0 };

struct start {
	uint32_t worker, entry;
};

enum player_job {
	JOB_PROBE,      /* Checks who serves the calls. */
	JOB_PLAY,       /* Times whole batches. */
	JOB_BREAK_DOWN, /* Samples where the time goes, which adds to it. */
};

/* What time is charged to. */
enum category {
	CATEGORY_MALLOC,
	CATEGORY_CALLOC,
	CATEGORY_REALLOC,
	CATEGORY_ALIGNED,
	CATEGORY_FREE,
	CATEGORY_NEW,
	CATEGORY_DELETE,
	CATEGORY_PAGES, /* The first write to each page of a block. */
	CATEGORIES,
};

static inline enum category category_of(enum call_type type)
{
	static const uint8_t categories[CALL_TYPES] = {
		[CALL_MALLOC] = CATEGORY_MALLOC,
		[CALL_CALLOC] = CATEGORY_CALLOC,
		[CALL_REALLOC_NULL] = CATEGORY_REALLOC,
		[CALL_REALLOC] = CATEGORY_REALLOC,
		[CALL_NEW] = CATEGORY_NEW,
		[CALL_NEW_ALIGNED] = CATEGORY_NEW,
		[CALL_ALIGNED] = CATEGORY_ALIGNED,
		[CALL_FREE] = CATEGORY_FREE,
		[CALL_DELETE] = CATEGORY_DELETE,
		[CALL_DELETE_ALIGNED] = CATEGORY_DELETE,
	};
	return categories[type];
}

struct player_totals {
	uint64_t allocations;
	int64_t cpu_ns; /* Of all threads, apart from their waits for one another. */
	int64_t elapsed_ns;
	int64_t category_ns[CATEGORIES];
};

enum probe_verdict { PROBE_SERVES, PROBE_NOT_LOADED, PROBE_OTHER_SERVES, PROBE_PASSES_ON };

struct mailbox {
	/* Set before the player starts. */
	enum player_job job;
	bool is_dry; /* No allocator is called: the run shows the player's own time and memory. */
	uint32_t slot_count, worker_count;
	uint64_t touch_bytes;
	char library[PATH_MAX];

	/* Set by the player. */
	struct player_totals totals;
	char failure[256];
	enum probe_verdict verdict;
	char function[32], server[PATH_MAX]; /* The function that another serves; the file that serves it, or all. */

	/* The batch. */
	uint32_t start_count;
	struct start starts[BATCH_ENTRIES / 2];
	_Atomic uint32_t gates[BATCH_ENTRIES];
	struct entry entries[BATCH_ENTRIES];
};
