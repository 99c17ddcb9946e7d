/* After an attach, a full cache seems to grow: its new entries are in the recording, and the old ones that they replace
 * are not. This sets the frees of older blocks against new blocks of their size. */
#pragma once

#include "analyze/profile/profile.h"
#include "analyze/profile/trend.h"

/* For each block that the track of older frees counts, this many of the site's bytes are a replacement. */
struct replacement {
	uint32_t site, older_track;
	double bytes_per_block;
};

struct site_replacements {
	double new_bytes, new_blocks, replaced_bytes;
	bool complete;  /* All that it gained, within chance, replaced older blocks. */
	bool contested; /* Another site with blocks of its size was taken to replace them, and may be the one that
			   grows. */
};

struct replacements {
	ARRAY(struct replacement) shares;
	struct site_replacements *sites; /* NULL if no older block was freed. */
	double *share_of_track;          /* How much of its gain replaced older blocks. NULL likewise. */
	double unmatched_bytes;          /* Older blocks that were freed and not replaced. */
};

/* Looks at the heap, or else at the mappings, over the first `point_count` points. */
void replacements_find(struct replacements *found, const struct profile *profile, const struct trend *trend,
		       size_t point_count, bool mapped);
void replacements_deinit(struct replacements *found);
