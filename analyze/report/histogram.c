#include "analyze/report/histogram.h"

#include <inttypes.h>

#include "common/base/cleanup.h"

struct size_buckets *histogram_by_site(const struct profile *profile)
{
	struct size_buckets *buckets = must_calloc(profile->sites.count, sizeof *buckets);
	for (size_t i = 0; i < profile->sizes.count; i++) {
		const struct size_count *entry = &profile->sizes.items[i];
		int bucket = entry->size > 1 ? 64 - __builtin_clzll(entry->size - 1) : 0;
		buckets[entry->site].allocations[bucket] += entry->allocations;
	}
	return buckets;
}

static int compare_sizes(const void *left_item, const void *right_item)
{
	const struct size_count *left = left_item, *right = right_item;
	return COMPARE(left->size, right->size);
}

void histogram_write(FILE *out, const struct profile *profile)
{
	size_t count = profile->sizes.count;
	AUTO_FREE struct size_count *sizes = must_calloc(count, sizeof *sizes);
	for (size_t i = 0; i < count; i++)
		sizes[i] = profile->sizes.items[i];
	qsort(sizes, count, sizeof *sizes, compare_sizes);
	for (size_t i = 0; i < count;) {
		uint64_t size = sizes[i].size;
		int64_t allocations = 0;
		for (; i < count && sizes[i].size == size; i++)
			allocations += sizes[i].allocations;
		if (allocations)
			fprintf(out, "%" PRIu64 "\t%" PRId64 "\n", size, allocations);
	}
}
