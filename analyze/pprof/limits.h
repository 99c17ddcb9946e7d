/* Keeps a profile within a server's limits by merging its smallest stacks. Totals never change.
 *
 * A merged stack keeps its innermost frame and its process label, under the root "[small stacks]". Where there is no
 * room even for that, it is counted at that root. */
#pragma once

#include "analyze/pprof/samples.h"
#include "common/base/options.h"

/* 0 is no limit. The bytes are those of the whole profile before compression. */
struct pprof_limits {
	uint64_t samples, bytes;
};

enum { PPROF_SMALLEST_LIMIT_BYTES = 4000 };

/* Options that store the two. */
extern const struct option_type pprof_sample_limit, pprof_size_limit;

/* What the limit leaves for comments, and for a table's `bytes`. */
size_t pprof_limits_comment_bytes(struct pprof_limits limits);
size_t pprof_limits_table_bytes(struct pprof_limits limits);

/* Adds all of `from`, and returns whether any had to be merged. What `into` has stays as it is, and must be
 * well within the limits. */
bool samples_add_within(struct samples *into, const struct samples *from, struct pprof_limits limits);

/* Likewise, for a table that is added to again and again. Its samples only ever grow, as a reader that subtracts one
 * profile from the next needs. So no room is ever freed, and the last of it is saved for stacks that matter. */
bool samples_accumulate(struct samples *into, const struct samples *from, struct pprof_limits limits);

/* Merges within one table. */
bool samples_fit(struct samples *samples, struct pprof_limits limits);
