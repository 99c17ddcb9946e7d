/* What every report is drawn from: frames, stacks and sites with their costs, and a timeline.
 * Empty when zeroed; not thread-safe. Strings are interned, so equal ones are one pointer, and live as long as the
 * profile. They come from the recording as they are: escape them on output. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "analyze/profile/costs.h"
#include "analyze/profile/frame.h"
#include "analyze/profile/history.h"
#include "analyze/profile/slices.h"
#include "analyze/profile/timeline.h"
#include "common/base/memory.h"
#include "common/base/packed_array.h"
#include "common/base/string_table.h"

/* A file of code, as it was when it was recorded. */
struct module_file {
	const char *path, *build_id; /* The id is in hex, or "". */
	uint64_t recorded_unix_ms;
};

/* A node of the call tree. Node 0 is the root and has no frame. A parent's index is lower than its children's. */
struct stack {
	uint32_t frame, parent;
	/* Its row; or if it only calls others, a child or 0. The next node is mostly a child too. Few nodes have more,
	 * so few need the hash table and its cache misses. */
	uint32_t link : 31;
	bool has_row : 1;
};

/* A stack that allocated or mapped. Never the root: an empty stack has the frame "[no stack]". */
struct row {
	uint32_t stack;
	uint32_t site : 29;
	bool has_own_line : 1;
	bool hidden : 1;     /* By the filter, which leaves its costs at 0. */
	bool suppressed : 1; /* Its leaked and lost costs are 0. */
};

enum grouping { GROUP_BY_LINE, GROUP_BY_FUNCTION, GROUP_BY_FILE, GROUP_BY_MODULE };

/* Whether each process or program has stacks and sites of its own, under a root frame with its name. */
enum split { SPLIT_NONE, SPLIT_BY_PROCESS, SPLIT_BY_PROGRAM };

/* Of the blocks that were freed. The mean is a total divided by `frees`. */
struct lifetimes {
	double frees; /* Not rounded, since a sample stands for a fraction of a call too. */
	uint64_t total_ms, longest_ms, total_generations, longest_generations;
};

void lifetimes_add(struct lifetimes *sum, const struct lifetimes *lifetimes);

/* All 0 unless live blocks or mappings keep rising, or did so for as long as the program was busy. */
struct growth {
	int64_t bytes_per_second, mapped_bytes_per_second; /* The second is a part of the first. */
	int64_t bytes;
	uint64_t from_ms, to_ms;
	double trend_bytes, mapped_trend_bytes; /* Each rate that was added, times how long it held. */
};

void growth_add(struct growth *sum, const struct growth *growth);

/* Makes the rates the mean over the whole time, so that processes which grew one after another do not add up. */
void growth_spread(struct growth *growth);

/* The rows that share the frame that allocated and the own line that led to it. */
struct site {
	uint32_t frame;   /* Without the fields that the grouping ignores; profile_site_name() describes it. */
	uint32_t own;     /* The frame of the own line, likewise, plus 1; or 0. */
	uint32_t process; /* In a profile that is split, the root frame plus 1; or 0. */
	bool merged;      /* It has taken in other sites: see profile_merge_sites(). */
	struct costs costs;
	struct lifetimes lifetimes;
	int64_t own_peak_bytes; /* Only when loaded with `details`. */
	struct growth growth;
};

/* A node of a stack, with the best own line among its callers: the native one and the script's. 0 stands for none. */
struct own_lines_above {
	uint32_t node, own_nodes[2];
};

struct thread {
	const char *name;
	struct costs costs;
};

/* The part of a row that one thread name of one process has. */
struct thread_row {
	uint32_t row, pid;
	const char *program, *program_path, *thread; /* Any may be "". */
	int64_t allocations, allocated_bytes, leaked_blocks, leaked_bytes, mapped_bytes;
};

struct size_count {
	uint64_t size;
	int64_t allocations;
	uint32_t site;
};

struct lost_sample {
	uint32_t row;
	const char *hex; /* The first bytes of a lost block. */
};

struct note {
	bool warning;     /* The figures lack something. Otherwise they are exact and this is advice. */
	const char *text; /* A sentence. */
};

struct suppression_use {
	const char *pattern;
	int64_t bytes, blocks;
};

/* One recording that went into the profile, from all its parts; or a whole run, as if it were one recording. Times are
 * on the run's clock, which reads 0 at the start of the run's oldest file. */
struct input {
	const char *path, *command, *program; /* The path is of its last file, and the program has no folder. */
	const char *end_how;                  /* A word of the `#end` record, or "". */
	uint64_t end_code, pid;
	uint64_t started_unix_ms;         /* The time of day when the clock read 0, or 0 if that is not known. */
	uint64_t run_id, recording, part; /* As its last file says. */
	size_t run;                       /* Its index in the profile's runs. */
	size_t file_count, process_count;
	uint64_t start_ms;
	uint64_t sample_bytes;                /* 0 unless sampled. */
	uint64_t duration_ms, from_ms, to_ms; /* The window is the whole run unless `windowed`. */
	uint64_t peak_ms;
	int64_t peak_bytes, leaked_bytes, allocations;
	struct costs totals;      /* COST_PEAK is its share of the run's peak, while `peak_bytes` is its own. */
	int64_t maybe_kept_bytes; /* By how much its COST_KEPT may be too low. */
	int64_t maybe_peak_bytes; /* Likewise for the peak of a run of several processes. */
	int64_t growth_bytes_per_second;
	bool growth_is_judged; /* It is long enough for that. */
	struct timeline_point at_peak_resident;
	struct resident_split highest_split;
	bool complete, attached, raw, windowed;
	bool scanned;            /* Lost blocks are known. */
	bool has_resident_sites; /* The search also counted the resident bytes of each site. */
	bool starts_late;        /* Its window does. */
	bool has_lifetimes;
	bool outside_window; /* It ended before the window began, and adds nothing. */
	bool baseline;       /* Subtracted, in a diff. */
	bool is_moment;      /* The window's end is a moment that was asked about. */
	bool is_carrying;    /* Its last file ends before all that was live has been carried into it. */
	/* Its own, in brief: only with `slices`. The profile owns it. */
	struct timeline timeline;
};

struct call_rates {
	int64_t allocations, temporary; /* In a second. */
};

struct profile {
	ARRAY(struct frame) frames;
	ARRAY(struct stack) stacks;
	ARRAY(struct row) rows;
	/* By row. There may be millions of rows, and most of their costs are 0 or small. */
	struct packed_array row_costs[COST_COUNT];
	struct packed_array row_grown_bytes;               /* While the row's site was growing. */
	struct packed_array row_site_steps, row_own_steps; /* See row_site_node() and row_own_node(). */
	ARRAY(struct site) sites;
	ARRAY(struct thread) threads;
	ARRAY(struct size_count) sizes;       /* Only when loaded with `sizes`. Unsorted, and a size may repeat. */
	ARRAY(struct thread_row) thread_rows; /* Only when loaded with `thread_rows`. They sum to the rows. */
	ARRAY(struct lost_sample) lost_samples;
	ARRAY(struct note) notes;
	ARRAY(struct suppression_use) suppressions;
	ARRAY(struct input) inputs, runs;
	ARRAY(struct slices) slices;       /* By input. Only when loaded with `slices`, and not in a diff. */
	ARRAY(struct module_file) modules; /* One path may have several. KDE's files give none. */

	/* Of one run: both are empty in a diff and with several runs. */
	struct timeline timeline;
	struct history history;

	struct costs totals; /* The sum of the rows. With several runs, the peak is the sum of their peaks. */
	struct costs filtered_out;
	int64_t suppressed_bytes, peak_resident_bytes, duration_ms;
	struct call_rates rate_changes; /* In a diff. */
	enum grouping grouping;
	enum split split;
	const frame_rule_list *rules; /* Borrowed, or NULL. Set it before the first frame is added. */
	const char *program;          /* Of the frames that are being added, or NULL. */
	enum origin highest_origin;   /* Among the native frames. */
	bool is_diff; /* Costs are differences and may be negative. So may leaked and mapped in a window. */
	bool has_own_peaks, has_scripts;
	uint8_t ruby_signs;                       /* Those of all frames. */
	struct profile *after, *before;           /* The two sides of a diff where they were kept, or NULL. Owned. */
	uint32_t *rows_of_after, *rows_of_before; /* In a diff: its row for each of theirs. */

	struct string_table strings;
	struct pair_map source_ids, frame_ids, site_ids, thread_ids, module_ids;
	/* A hash table of the nodes that are neither their parent's `link` nor next to it: half the size of a pair_map,
	 * since there may be many millions. */
	struct stack_slot {
		uint32_t hash, node;
	} * stack_slots;
	size_t stack_slot_count, used_stack_slots;
	/* The latest stack that was searched far for its own line, outermost first. The next one mostly shares much. */
	ARRAY(struct own_lines_above) searched_path;
	ARRAY(uint32_t) unsearched_nodes;
};

void profile_deinit(struct profile *profile);

static inline const struct frame *profile_stack_frame(const struct profile *profile, uint32_t stack)
{
	return &profile->frames.items[profile->stacks.items[stack].frame];
}

/* The run that the timeline is of; NULL in a diff, and with several runs. */
static inline const struct input *profile_only_run(const struct profile *profile)
{
	return profile->runs.count == 1 && !profile->is_diff ? &profile->runs.items[0] : NULL;
}

/* The row must be one of the profile's, and not a copy. */
static inline int64_t row_cost(const struct profile *profile, const struct row *row, enum cost cost)
{
	return packed_array_get(&profile->row_costs[cost], row - profile->rows.items);
}

/* The node of the row's stack that allocated: its innermost that is not a wrapper. It is stored as a step back from the
 * row's own, which is mostly small. */
static inline uint32_t row_site_node(const struct profile *profile, const struct row *row)
{
	return row->stack - packed_array_get(&profile->row_site_steps, row - profile->rows.items);
}

/* The node of its own line, which is that one or a caller; 0 if it has none. */
static inline uint32_t row_own_node(const struct profile *profile, const struct row *row)
{
	return row->has_own_line ? row->stack - packed_array_get(&profile->row_own_steps, row - profile->rows.items)
				 : 0;
}

struct costs row_costs(const struct profile *profile, const struct row *row);

/* Of all calls, whatever the filter. In a diff, one side's less the other's. */
struct call_rates profile_call_rates(const struct profile *profile);

/* The frame with its place, under the given spelling of its function. The caller frees it. */
char *frame_describe(const struct frame *frame, const char *function);

/* "parse (json.c:12)", "cache.rb:6 (remember)", or a file or module when grouped so. An own line elsewhere
 * follows after ", under ", and a process after " in ". The caller frees it. */
char *profile_site_name(const struct profile *profile, uint32_t site);

/* The site's own line, or NULL if it has none. */
static inline const struct frame *profile_own_frame(const struct profile *profile, uint32_t site)
{
	uint32_t own = profile->sites.items[site].own;
	return own ? &profile->frames.items[own - 1] : NULL;
}

/* The process or program that has the site to itself, or NULL. */
static inline const char *profile_site_process(const struct profile *profile, uint32_t site)
{
	uint32_t process = profile->sites.items[site].process;
	return process ? profile->frames.items[process - 1].function : NULL;
}

/* Makes one site of all the native sites that share an own line, and names it after that line. The sites that are
 * merged away keep their indices and have no costs. Own peaks cannot be added up, so they are dropped. */
void profile_merge_sites(struct profile *profile);

/* Whether a stripped libstdc++ allocated this in its own initialiser, which it does only for its pool of exceptions. */
bool row_is_exception_pool(const struct profile *profile, const struct row *row);

/* Adds a note for each of the profile's rules that matches no frame, since it is likely to be misspelt. */
void profile_note_idle_rules(struct profile *profile);

/* Whether all inputs are complete; all were scanned for lost blocks; any was sampled. */
bool profile_is_complete(const struct profile *profile);
bool profile_is_scanned(const struct profile *profile);
bool profile_is_sampled(const struct profile *profile);

/* Whether COST_RESIDENT is known for all inputs. */
bool profile_knows_resident_sites(const struct profile *profile);

/* For each site, the first bytes of one of its lost blocks in hex, or NULL. The caller frees the array. */
const char **profile_lost_samples_by_site(const struct profile *profile);

/* Indices, largest magnitude first, without those whose cost is 0. Release with free(ranking.items). */
struct ranking {
	uint32_t *items;
	size_t count;
};

/* Only the first `sorted_count` are sure to be in order. */
struct ranking profile_rank_sites(const struct profile *profile, enum cost cost, size_t sorted_count);
struct ranking profile_rank_rows(const struct profile *profile, enum cost cost);
struct ranking profile_rank_threads(const struct profile *profile, enum cost cost);
struct ranking profile_rank_growth(const struct profile *profile);
struct ranking profile_rank_growing_rows(const struct profile *profile);

/* Each is a profile_string_id(). */
struct frame_names {
	uint32_t function, file, module;
};

/* For those who build a profile. Each returns what is there already, or adds it. */
const char *profile_intern(struct profile *profile, const char *text, size_t length);
uint32_t profile_string_id(struct profile *profile, const char *text);
uint32_t profile_add_frame(struct profile *profile, const struct frame *frame);
/* The same, for a caller that knows the ids of the frame's strings. */
uint32_t profile_add_named_frame(struct profile *profile, const struct frame *frame, struct frame_names names);
void profile_link_row(struct profile *profile, uint32_t stack, uint32_t row); /* For profile_add_row(). */
uint32_t profile_add_row(struct profile *profile, uint32_t stack);
struct thread *profile_add_thread(struct profile *profile, const char *name);
void profile_add_module(struct profile *profile, struct module_file module);
struct suppression_use *profile_add_suppression(struct profile *profile, const char *pattern);
void profile_add_note(struct profile *profile, bool warning, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* These two are for profile_add_stack(). */
uint32_t profile_add_any_stack(struct profile *profile, uint32_t parent, uint32_t frame);

ALWAYS_INLINE uint32_t profile_append_stack(struct profile *profile, uint32_t parent, uint32_t frame)
{
	*ARRAY_APPEND(&profile->stacks) = (struct stack){ .frame = frame, .parent = parent };
	return profile->stacks.count - 1;
}

/* Most nodes are a child of the one that was added last, which can have no other. */
ALWAYS_INLINE uint32_t profile_add_stack(struct profile *profile, uint32_t parent, uint32_t frame)
{
	return parent + 1 == profile->stacks.count ? profile_append_stack(profile, parent, frame)
						   : profile_add_any_stack(profile, parent, frame);
}

/* After its inputs. With a second run, the timeline and the history are dropped. */
void profile_add_run(struct profile *profile, const struct input *run);

/* Leaves the row's site and the totals as they are. */
ALWAYS_INLINE void profile_add_to_row(struct profile *profile, uint32_t row, const struct costs *costs, int sign)
{
#pragma GCC unroll 32
	for (int cost = 0; cost < COST_COUNT; cost++)
		packed_array_add(&profile->row_costs[cost], row, sign * costs->of[cost]);
}

/* Sums the rows into the sites and the totals. */
void profile_sum_up(struct profile *profile);

/* Keeps frames, stacks, rows and sites with their indices, and drops everything that was measured. */
void profile_clear_figures(struct profile *profile);
