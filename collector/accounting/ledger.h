/* The accounts of one process: takes its records in order, matches each free to its allocation, and fills chunks.
 *
 * One thread at a time uses a ledger and the tables in it, so none of them has locks. The process can change its lanes
 * at any moment: each word of a record is read once, and checked before it is used. */
#pragma once

#include "collector/accounting/birth_clock.h"
#include "collector/accounting/block_table.h"
#include "collector/accounting/event_queue.h"
#include "collector/accounting/mapping_table.h"
#include "collector/accounting/module_files.h"
#include "collector/accounting/older_frees.h"
#include "collector/accounting/script_figures.h"
#include "collector/accounting/script_stacks.h"
#include "collector/accounting/stack_numbers.h"
#include "common/protocol/wire.h"

/* What is known of the thread on a lane. */
struct ledger_thread {
	uint32_t lane, depth;
	uint32_t first_lane;         /* Its own, unless this is a spare lane of another's thread. */
	struct script_stack *script; /* NULL unless the process has an interpreter. */
	struct stack_numbers numbers;
	uint64_t name_key;
	/* In a realloc that has not yet returned. 0 unless that block is in the table: its address may soon be
	 * another's. */
	uint64_t releasing_block;
	bool releases_unrecorded; /* That realloc was given a block that is not. */
	uint64_t latest_sized_free;
	/* Old contents that an unfinished mremap is moving, or an unfinished realloc whose address was reused. */
	uint64_t moving_address, moving_bytes;
	uint32_t remapping_trace;
	struct buffer unsent_answer;
	uint32_t traces[WIRE_MAX_FRAMES + 1]; /* Its previous stack: the trace at each depth. */
};

/* What decides when stacks are forgotten; see ledger_forgetting.c. */
struct stack_turnover {
	size_t spare_count, kept_count; /* With no spare count, none is ever forgotten. */
	struct pair_map forgotten;      /* The hashes of a sample of those that were forgotten last time. */
};

/* What the next part will begin with; see ledger_parts.c. */
struct next_part {
	struct pending_definitions definitions;
	struct file_stack_ids stack_ids;
	size_t next_info, known_infos;
};

struct ledger;

/* Tells the ledger's owner of a record that concerns it. The text lasts for the call. */
typedef void ledger_listener(struct ledger *ledger, enum wire_op op, uint64_t value, const char *text);

struct ledger {
	struct chunk_builder chunks;
	struct block_table blocks;
	uint64_t live_bytes, highest_bytes; /* The highest since the last time record. */
	uint64_t now_ms, file_start_ms;     /* Since the recording began. */
	struct birth_clock births;
	ARRAY(uint64_t) latest_blocks; /* By first lane: the block that would be temporary if it were freed now. */
	_Atomic uint8_t *filter;       /* NULL unless sampling. */
	struct older_frees older;
	struct script_figures figures;
	struct script_frames scripts;
	struct stack_table stacks;
	struct info_table infos;
	ARRAY(struct ledger_thread *) threads;
	struct mapping_table mappings;
	struct module_files module_files;
	struct string_table said; /* Notes are written once each. */
	struct buffer remarks;    /* The records of notes and suppressions, for later parts to repeat. */
	bool has_suppressions;
	struct stack_turnover turnover;
	struct next_part *next_part; /* NULL unless one is being prepared. */
	ARRAY(uint64_t) displaced;   /* The blocks of unfinished reallocs whose lanes have gone on to another. */
	uint64_t peak_bytes, unseen_frees;
	bool has_paused, is_paused;
	ledger_listener *listener;
	struct {
		uint64_t hashes[16];
		size_t count;
	} coming_infos;            /* Those that are being fetched into the cache. */
	struct event_queue events; /* Empty after ledger_settle(). */
};

struct ledger_settings {
	pid_t pid;
	struct symbolizer *symbolizer;
	uint64_t sample_bytes;
	_Atomic uint8_t *filter;
	ledger_listener *listener;
	size_t spare_stacks; /* How many that are not in use may gather before they are forgotten; 0 for all. */
};

/* The ledger must not move afterwards. */
void ledger_init(struct ledger *ledger, const struct ledger_settings *settings);
void ledger_deinit(struct ledger *ledger);

static inline uint64_t ledger_block_bytes(const struct ledger *ledger, const struct block *block)
{
	return info_table_estimate(&ledger->infos, block->info).bytes;
}

/* Lanes are below WIRE_MAX_LANES. */
struct ledger_thread *ledger_thread(struct ledger *ledger, uint32_t lane);

/* Records to take: those of one lane, or a mix from several. In a mix, a ledger_lane_word() says whose follow. */
struct record_stream {
	struct ledger_thread *thread;
	const uint64_t *pos, *end;
	bool is_mixed;
	/* The ledger's: how far it has fetched what the records need, and whose the records there are. */
	const uint64_t *ahead;
	const struct ledger_thread *thread_ahead;
};

static inline uint64_t ledger_lane_word(uint32_t lane)
{
	return wire_head(WIRE_TICKET, 0, lane);
}

/* Moves the stream past the records that start before `pause`. Those of one lane also stop at a ticket or a wrap.
 * Fails if one is malformed or goes past the end. */
bool ledger_take(struct ledger *ledger, struct record_stream *stream, const uint64_t *pause);

/* Counts and writes the events that were taken. Call it after a series of ledger_take(), before anything else. */
void ledger_settle(struct ledger *ledger);

/* For ledger_take(): any record that neither allocates nor frees. `words` has the payload. */
bool ledger_take_metadata(struct ledger *ledger, struct ledger_thread *thread, uint64_t head, const uint64_t *words);

/* Reads what the process has said of its generated code. A runtime lists code before it runs it, so call this after
 * finding which records there are and before taking them, and once more at the end. */
void ledger_update_generated_code(struct ledger *ledger, bool is_last);

/* Adds a `#note ` or a `#missing `, and returns whether it was new. */
bool ledger_say(struct ledger *ledger, enum record_tag tag, const char *text);

/* Adds a record with a text that holds for the rest of the recording. */
void ledger_add_remark(struct ledger *ledger, enum record_tag tag, const char *text, size_t length);

/* Sets the time of the records that are taken next. It must not go back. */
void ledger_set_time(struct ledger *ledger, uint64_t ms);

void ledger_add_time(struct ledger *ledger, uint64_t ms);

/* What the tables that are nearly full will allocate when they grow, in bytes. */
uint64_t ledger_coming_growth_bytes(const struct ledger *ledger);

/* Whether the chunk should end now, however little time has passed. */
bool ledger_chunk_is_full(const struct ledger *ledger);

/* Gives the chunk to the caller, who has written the ages. */
struct chunk *ledger_finish_chunk(struct ledger *ledger, uint64_t ms);

/* For ledger_finish_chunk(): whether infos or stacks have piled up, and the forgetting of those that are not in use. */
bool ledger_is_crowded(const struct ledger *ledger);
void ledger_forget(struct ledger *ledger);

/* Does a bounded step towards a new part, and returns whether all is ready. Records may be taken between steps. */
bool ledger_prepare_part(struct ledger *ledger);

/* Call it when all is ready and a chunk has just been finished. Gives the caller a list of the new part's first
 * chunks, which carry what is live. */
struct chunk *ledger_begin_part(struct ledger *ledger);
