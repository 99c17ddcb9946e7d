/* Writes a table of samples in pprof's format: a gzipped protocol buffer. */
#pragma once

#include "analyze/pprof/limits.h"
#include "common/base/buffer.h"

/* What a profile says beside its samples. */
struct pprof_head {
	uint64_t unix_ms;      /* 0 if unknown. */
	uint64_t duration_ms;  /* 0 for a snapshot: Parca takes anything else for a delta. */
	uint64_t sample_bytes; /* 0 unless sampled. */
	bool has_mapped_space; /* Without it, the types are those of Go's heap profiles, and it merges with those. */
	bool has_merged_stacks;
	ARRAY(const char *) comments;
};

/* Appends to `out`. The table must be within the limits already; comments that are not are left out. */
void pprof_encode(struct buffer *out, const struct samples *samples, const struct pprof_head *head,
		  struct pprof_limits limits);
