#include "common/process/page_count.h"

#include <stdlib.h>
#include <unistd.h>

#include "common/base/macros.h"
#include "common/base/units.h"
#include "common/process/page_map.h"

/* A sample is a run of neighbouring pages, since each read costs as much as about that many entries. */
enum { RUN_PAGES = 64, READ_PAGES = 2048 };

/* Each read waits its turn for the process's mmap lock. Where many threads keep mapping, all reads would take seconds.
 * A busy machine makes few of them wait, however long. */
enum { WAIT_NS = 100 * 1000, MOST_WAITS = 64 };

struct pagemap_reader {
	int fd;
	unsigned wait_count;
	uint64_t idle_ns; /* After the previous read. */
};

/* A clock that runs while this thread does not. */
static uint64_t idle_ns(void)
{
	return monotonic_ns() - thread_time_ns();
}

static bool has_waited_too_often(struct pagemap_reader *reader)
{
	uint64_t earlier_ns = reader->idle_ns;
	reader->idle_ns = idle_ns();
	reader->wait_count += (int64_t)(reader->idle_ns - earlier_ns) > WAIT_NS;
	return reader->wait_count > MOST_WAITS;
}

static bool count_pages(struct pagemap_reader *reader, uint64_t page, uint64_t end, struct page_count *count)
{
	uint64_t entries[READ_PAGES];
	while (page < end) {
		size_t wanted = MIN(end - page, (uint64_t)READ_PAGES);
		ssize_t got = pread(reader->fd, entries, wanted * sizeof *entries, (off_t)(page * sizeof *entries));
		if (got != (ssize_t)(wanted * sizeof *entries) || has_waited_too_often(reader))
			return false;
		for (size_t i = 0; i < wanted; i++)
			if ((entries[i] & (PAGEMAP_PRESENT | PAGEMAP_FILE)) == PAGEMAP_PRESENT)
				++*(entries[i] & PAGEMAP_EXCLUSIVE ? &count->exclusive : &count->shared);
		page += wanted;
	}
	return true;
}

static uint64_t size_in_pages(const struct ranges *ranges)
{
	uint64_t bytes = 0;
	for (size_t i = 0; i < ranges->list.count; i++)
		bytes += ranges->list.items[i].end - ranges->list.items[i].start;
	return bytes / getpagesize();
}

/* Lays the ranges end to end, cuts them into stretches of `stride` runs, and counts one run of each. The run is chosen
 * at random, so that equal stacks or arenas are not all sampled at the same place. */
static bool count_ranges(struct pagemap_reader *reader, const struct ranges *ranges, uint64_t stride,
			 struct page_count *count)
{
	unsigned short seed[3] = { 1, 2, 3 };
	uint64_t run_pages = stride == 1 ? PAGE_COUNT_EXACT_PAGES : RUN_PAGES;
	uint64_t stretch = 0, run = nrand48(seed) % stride * run_pages, passed = 0;
	for (size_t i = 0; i < ranges->list.count; i++) {
		uint64_t first = ranges->list.items[i].start / getpagesize();
		uint64_t end = passed + ranges->list.items[i].end / getpagesize() - first;
		for (; run < end; run = (++stretch * stride + nrand48(seed) % stride) * run_pages) {
			if (!count_pages(reader, first + MAX(run, passed) - passed,
					 first + MIN(run + run_pages, end) - passed, count))
				return false;
			if (run + run_pages > end)
				break;
		}
		passed = end;
	}
	count->exclusive *= stride;
	count->shared *= stride;
	return true;
}

static uint64_t scaled(uint64_t pages, uint64_t wanted, uint64_t found)
{
	return found > wanted ? (uint64_t)((unsigned __int128)pages * wanted / found) : pages;
}

static struct page_count sum_of(const struct page_count counts[REGION_COUNT])
{
	struct page_count sum = { 0 };
	for (enum region region = 0; region < REGION_COUNT; region++) {
		sum.exclusive += counts[region].exclusive;
		sum.shared += counts[region].shared;
	}
	return sum;
}

/* The region with the thinnest sample is better known as what the others leave of the total. */
static void take_remainder(struct page_count counts[REGION_COUNT], enum region region, uint64_t total)
{
	struct page_count sampled = counts[region];
	counts[region] = (struct page_count){ 0 };
	struct page_count others = sum_of(counts);
	uint64_t left = total - MIN(total, others.exclusive + others.shared),
		 found = sampled.exclusive + sampled.shared;
	counts[region].shared = found ? (uint64_t)((unsigned __int128)left * sampled.shared / found) : 0;
	counts[region].exclusive = left - counts[region].shared;
}

/* A page that was only ever read is the kernel's page of zeroes. That looks shared, but is not in the total. */
static void fit_to_total(struct page_count counts[REGION_COUNT], uint64_t total)
{
	struct page_count sum = sum_of(counts);
	for (enum region region = 0; region < REGION_COUNT; region++) {
		counts[region].exclusive = scaled(counts[region].exclusive, total, sum.exclusive);
		counts[region].shared = scaled(counts[region].shared, total - MIN(total, sum.exclusive), sum.shared);
	}
}

bool page_count_regions(int pagemap_fd, const struct regions *regions, uint64_t total,
			struct page_count counts[REGION_COUNT])
{
	struct pagemap_reader reader = { pagemap_fd, .idle_ns = idle_ns() };
	enum region thinnest = 0;
	uint64_t widest_stride = 1;
	for (enum region region = 0; region < REGION_COUNT; region++) {
		uint64_t stride = size_in_pages(&regions->of[region]) / PAGE_COUNT_EXACT_PAGES + 1;
		counts[region] = (struct page_count){ 0 };
		if (!count_ranges(&reader, &regions->of[region], stride, &counts[region]))
			return false;
		if (stride > widest_stride) {
			widest_stride = stride;
			thinnest = region;
		}
	}
	if (widest_stride > 1)
		take_remainder(counts, thinnest, total);
	fit_to_total(counts, total);
	return true;
}
