/* Copies stacks from a profile to a table of samples, as each is first needed. */
#pragma once

#include "analyze/pprof/samples.h"
#include "analyze/profile/profile.h"

/* Pyroscope cuts deeper stacks at their inner end, which is the one that matters. */
enum { PPROF_DEPTH_LIMIT = 1000 };

/* Ready when zeroed and given its first three members. The profile must not change while this is in use. */
struct sample_importer {
	struct samples *samples;
	const struct profile *profile;
	bool limits_depth;
	uint32_t *stack_ids, *location_ids; /* By the profile's stacks and frames. */
	struct pair_map modules;            /* From the address of a path to its position in the profile's, plus 1. */
	ARRAY(uint32_t) path;
};

void sample_importer_deinit(struct sample_importer *importer);

/* Adds the values, unless all are 0. `program` is the path of the process's program, or "". */
void sample_importer_add(struct sample_importer *importer, uint32_t row, const char *program,
			 const struct sample_labels *labels, const int64_t *values);
