/* What heaptrack-replay shares with the player, the process that makes the calls. They take turns: one writes a batch
 * of calls and sends a byte, the other plays it and answers. So reading the file is no part of what is measured. */
#pragma once

#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define PLAYER_FILE_NAME "heaptrack-player"

enum { PLAYER_SCORE_FD = 3, PLAYER_SOCKET_FD = 4 };

enum { SCORE_ENTRIES = 1 << 16 };

enum call_kind {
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
	CALL_KINDS,

	CUE_OLD_SIZE = CALL_KINDS, /* Of the block in the realloc that follows: its pages have been touched. */
	CUE_WAIT,                  /* Until the gate `slot` is open. */
	CUE_JUMP,                  /* To the entry `slot`. */
	CUE_NEW_THREAD,            /* The thread ends, and a new one goes on in its seat. */
	CUE_END,
};

struct entry {
	uint64_t size : 48, kind : 8, alignment_log2 : 8;
	uint32_t slot;
	uint32_t gate; /* Arrived at once the entry is done; 0 for none. */
};

/* A gate holds twice the arrivals that it still awaits, plus 1 if a thread sleeps on it. */
enum { GATE_SLEEPER = 1, GATE_ARRIVAL = 2 };

/* A seat has one thread at a time. The player's main thread has the first. */
enum { MAIN_SEAT = 0 };

struct start {
	uint32_t seat, entry;
};

enum player_job {
	JOB_PROBE,   /* Checks who serves the calls. */
	JOB_PLAY,    /* Times whole batches. */
	JOB_ITEMISE, /* Samples where the time goes, which adds to it. */
};

/* What time is charged to. */
enum account {
	ACCOUNT_MALLOC,
	ACCOUNT_CALLOC,
	ACCOUNT_REALLOC,
	ACCOUNT_ALIGNED,
	ACCOUNT_FREE,
	ACCOUNT_NEW,
	ACCOUNT_DELETE,
	ACCOUNT_PAGES, /* The first write to each page of a block. */
	ACCOUNTS,
};

static inline enum account account_of(enum call_kind kind)
{
	static const uint8_t accounts[CALL_KINDS] = {
		[CALL_MALLOC] = ACCOUNT_MALLOC,
		[CALL_CALLOC] = ACCOUNT_CALLOC,
		[CALL_REALLOC_NULL] = ACCOUNT_REALLOC,
		[CALL_REALLOC] = ACCOUNT_REALLOC,
		[CALL_NEW] = ACCOUNT_NEW,
		[CALL_NEW_ALIGNED] = ACCOUNT_NEW,
		[CALL_ALIGNED] = ACCOUNT_ALIGNED,
		[CALL_FREE] = ACCOUNT_FREE,
		[CALL_DELETE] = ACCOUNT_DELETE,
		[CALL_DELETE_ALIGNED] = ACCOUNT_DELETE,
	};
	return accounts[kind];
}

struct player_totals {
	uint64_t allocations;
	int64_t cpu_ns; /* Of all threads, apart from their waits for one another. */
	int64_t elapsed_ns;
	int64_t account_ns[ACCOUNTS];
};

enum probe_verdict { PROBE_SERVES, PROBE_NOT_LOADED, PROBE_OTHER_SERVES, PROBE_PASSES_ON };

struct score {
	/* Set before the player starts. */
	enum player_job job;
	bool is_dry; /* No allocator is called: the run shows the player's own time and memory. */
	uint32_t slot_count, seat_count;
	uint64_t touch_bytes;
	char library[PATH_MAX];

	/* Set by the player. */
	struct player_totals totals;
	char failure[256];
	enum probe_verdict verdict;
	char function[32], server[PATH_MAX]; /* The function that another serves; the file that serves it, or all. */

	/* The batch. */
	uint32_t start_count;
	struct start starts[SCORE_ENTRIES / 2];
	_Atomic uint32_t gates[SCORE_ENTRIES];
	struct entry entries[SCORE_ENTRIES];
};
