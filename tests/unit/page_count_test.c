/* Counts pages from a page map whose reads wait, as they do for a lock that the process's threads keep taking. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

#include <cmocka.h>
#undef fail /* common/base/error.h has its own. */

#include "common/base/macros.h"
#include "common/process/page_count.h"
#include "common/process/page_map.h"

enum { RANGES = 500, PAGES = RANGES * 4 };

static unsigned read_count, waiting_reads;

/* Stands in for the C library's. Every page is resident. */
ssize_t pread(UNUSED int fd, void *entries, size_t bytes, UNUSED off_t offset)
{
	if (read_count++ < waiting_reads)
		usleep(1000);
	for (size_t i = 0; i < bytes / sizeof(uint64_t); i++)
		((uint64_t *)entries)[i] = PAGEMAP_PRESENT | PAGEMAP_EXCLUSIVE;
	return (ssize_t)bytes;
}

/* 0 if it gives up. */
static uint64_t count_stack_pages(unsigned waits)
{
	struct regions regions = { 0 };
	uint64_t bytes = (uint64_t)getpagesize() * (PAGES / RANGES);
	for (uint64_t i = 1; i <= RANGES; i++)
		ranges_add(&regions.of[REGION_STACKS], 2 * i * bytes, (2 * i + 1) * bytes);
	read_count = 0;
	waiting_reads = waits;
	struct page_count counts[REGION_COUNT];
	bool is_counted = page_count_regions(-1, &regions, PAGES, counts);
	regions_deinit(&regions);
	return is_counted ? counts[REGION_STACKS].exclusive : 0;
}

static void a_few_waits_are_borne(UNUSED void **state)
{
	assert_int_equal(count_stack_pages(20), PAGES);
	assert_int_equal(read_count, RANGES);
}

static void a_count_whose_reads_all_wait_is_given_up(UNUSED void **state)
{
	assert_int_equal(count_stack_pages(RANGES), 0);
	assert_in_range(read_count, 1, RANGES / 4);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(a_few_waits_are_borne),
					    cmocka_unit_test(a_count_whose_reads_all_wait_is_given_up) };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
