/* Counts allocations by size. The profile must have been loaded with `sizes`. */
#pragma once

#include <stdio.h>

#include "analyze/profile/profile.h"

/* Bucket N holds the sizes above 2^(N-1) and up to 2^N. The first also holds 0. */
enum { SIZE_BUCKETS = 49 };

struct size_buckets {
	int64_t allocations[SIZE_BUCKETS];
};

/* One for each site. The caller frees them. */
struct size_buckets *histogram_by_site(const struct profile *profile);

/* "SIZE<tab>ALLOCATIONS" for each size, in rising order. */
void histogram_write(FILE *out, const struct profile *profile);
