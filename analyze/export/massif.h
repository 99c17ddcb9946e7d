/* Writes the heap over time in the format of valgrind's massif, for ms_print and massif-visualizer. */
#pragma once

#include <stdio.h>

#include "analyze/profile/profile.h"

struct massif_options {
	double threshold_percent; /* Of a snapshot's heap: smaller entries are merged. */
	size_t detailed_every;    /* Every so many snapshots has a tree, and so has the peak. With 0, none has. */
};

/* The profile must be of one recording. */
void massif_write(FILE *out, const struct profile *profile, const struct massif_options *options);
