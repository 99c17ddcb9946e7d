/* Tells a leak from a start-up load or a cache that levels off. */
#pragma once

#include "analyze/profile/profile.h"
#include "analyze/profile/trend.h"

/* What is known of a recording besides its trend. */
struct growth_context {
	const struct trend *trend;
	uint64_t sample_bytes;
	bool includes_start_up;
	bool ends_with_exit; /* What the program frees on its way out does not count against a rise. */
};

struct growth_summary {
	bool judged; /* The recording is long enough. */
	int64_t bytes_per_second, bytes;
	/* Of older blocks that were freed: what new ones replaced, and the rest. */
	int64_t replaced_bytes, unmatched_bytes;
	int64_t unsized_frees; /* The older blocks of unknown sizes that were freed before the program shut down. */
	bool contested;        /* A growing site was told from one that replaces older blocks by a guess. */
};

/* Adds to the growth of the sites whose live blocks or mappings keep rising. */
struct growth_summary growth_find(struct profile *profile, const struct growth_context *context);

/* The rate at which the mappings of the chosen rows grow together, or 0. */
int64_t growth_of_mappings(const struct growth_context *context, const bool *chosen_rows);
