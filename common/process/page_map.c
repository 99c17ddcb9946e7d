#include "common/process/page_map.h"

#include <sys/ioctl.h>

#include "common/base/cleanup.h"
#include "common/base/macros.h"

enum { SMALL_MAPPING_BYTES = 1 << 21, ENTRIES_PER_READ = 1 << 15, REGIONS_PER_SCAN = 256 };

/* The kernel's PAGEMAP_SCAN, which older headers lack. */
struct scan_request {
	uint64_t size, flags, start, end, walk_end, regions, region_count, max_pages;
	uint64_t inverted_categories, all_categories, any_categories, returned_categories;
};

struct scan_region {
	uint64_t start, end, categories;
};

#define SCAN_PAGES _IOWR('f', 16, struct scan_request)
enum { CATEGORY_PRESENT = 1 << 3, CATEGORY_SWAPPED = 1 << 4 };

static bool scan_used(int pagemap_fd, const struct mapping *mapping, struct ranges *used)
{
	struct scan_region regions[REGIONS_PER_SCAN] = { 0 };
	struct scan_request request = { .size = sizeof request,
					.start = mapping->start,
					.end = mapping->end,
					.regions = (uintptr_t)regions,
					.region_count = REGIONS_PER_SCAN,
					.any_categories = CATEGORY_PRESENT | CATEGORY_SWAPPED };
	for (; request.start < request.end; request.start = request.walk_end) {
		int count = ioctl(pagemap_fd, SCAN_PAGES, &request);
		if (count < 0 || request.walk_end <= request.start)
			return false;
		for (int i = 0; i < count; i++)
			ranges_add(used, regions[i].start, regions[i].end);
	}
	return true;
}

/* Returns the bytes that surely count in the mapping's usage. The shared page of zeroes is present, but does not. */
static uint64_t read_part(int pagemap_fd, struct range part, uint64_t *entries, struct ranges *used)
{
	uint64_t page_bytes = getpagesize(), count = (part.end - part.start) / page_bytes, counted_bytes = 0;
	size_t length = count * sizeof *entries;
	if (pread(pagemap_fd, entries, length, (off_t)(part.start / page_bytes * sizeof *entries)) != (ssize_t)length) {
		ranges_add(used, part.start, part.end);
		return 0;
	}
	for (uint64_t first = 0, next; first < count; first = next + 1) {
		for (next = first; next < count && entries[next] & (PAGEMAP_PRESENT | PAGEMAP_SWAPPED); next++)
			counted_bytes += entries[next] & (PAGEMAP_EXCLUSIVE | PAGEMAP_SWAPPED) ? page_bytes : 0;
		if (next > first)
			ranges_add(used, part.start + first * page_bytes, part.start + next * page_bytes);
	}
	return counted_bytes;
}

void page_map_read_used(int pagemap_fd, const struct mapping *mapping, struct ranges *used)
{
	AUTO_FREE uint64_t *entries = must_calloc(ENTRIES_PER_READ, sizeof *entries);
	struct range rest = { mapping->start, mapping->end };
	uint64_t found_bytes = 0, wanted_bytes = mapping->resident_bytes + mapping->swapped_bytes;
	for (bool from_start = true; rest.start < rest.end && found_bytes < wanted_bytes; from_start = !from_start) {
		uint64_t bytes = MIN(rest.end - rest.start, (uint64_t)ENTRIES_PER_READ * getpagesize());
		uint64_t start = from_start ? (rest.start += bytes) - bytes : (rest.end -= bytes);
		found_bytes += read_part(pagemap_fd, (struct range){ start, start + bytes }, entries, used);
	}
}

void page_map_find_used(int pagemap_fd, const struct mapping *mapping, struct ranges *used)
{
	if (!(mapping->resident_bytes + mapping->swapped_bytes))
		return;
	if (mapping->end - mapping->start <= SMALL_MAPPING_BYTES)
		ranges_add(used, mapping->start, mapping->end);
	else if (!scan_used(pagemap_fd, mapping, used))
		page_map_read_used(pagemap_fd, mapping, used);
}
