/* Counts the resident pages of each region of a running process, in a time that does not grow with its size.
 *
 * /proc/PID/smaps would walk every page table, and hold the process's mmap lock for a whole mapping at a time. This
 * reads /proc/PID/pagemap, which holds the lock for 2 MB at most, and only a sample of it for a large region. */
#pragma once

#include "common/process/regions.h"

/* A region of up to this many pages is counted exactly. */
enum { PAGE_COUNT_EXACT_PAGES = 1 << 16 };

/* Private pages only: those of files and of shared memory are left out. */
struct page_count {
	uint64_t exclusive;
	uint64_t shared; /* With another process, since a fork. */
};

/* `total` is the kernel's count of the process's anonymous pages. The counts are fitted to it, and never add up to
 * more. Fails if the page map cannot be read, or only with many waits for that lock. */
bool page_count_regions(int pagemap_fd, const struct regions *regions, uint64_t total,
			struct page_count counts[REGION_COUNT]);
