#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#undef fail /* Ours has the same name. */
#include "common/process/page_map.h"

/* Pages that were only read come first, and must not be counted in place of the written one behind them. */
static void expect_written_pages(void (*find)(int, const struct mapping *, struct ranges *))
{
	const size_t bytes = (size_t)1 << 32, written[] = { 0, bytes / 3, bytes - 1 };
	volatile char *pages =
		mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	assert_true(pages != MAP_FAILED);
	madvise((void *)pages, bytes, MADV_NOHUGEPAGE);
	for (size_t i = 0; i < 3; i++)
		pages[written[i]] = (char)(pages[(i + 1) << 20] + 1);
	const struct mapping mapping = { (uintptr_t)pages, (uintptr_t)pages + bytes,
					 .resident_bytes = 3UL * getpagesize() };
	struct ranges used = { 0 };
	int fd = open("/proc/self/pagemap", O_RDONLY);
	find(fd, &mapping, &used);
	close(fd);
	ranges_settle(&used);
	for (size_t i = 0; i < 3; i++)
		assert_true(ranges_contain(&used, mapping.start + written[i]));
	assert_false(ranges_contain(&used, mapping.start + bytes / 2));
	ranges_deinit(&used);
	munmap((void *)pages, bytes);
}

static void finds_pages_on_this_kernel(void **state)
{
	(void)state;
	expect_written_pages(page_map_find_used);
}

static void finds_pages_on_older_kernels(void **state)
{
	(void)state;
	expect_written_pages(page_map_read_used);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(finds_pages_on_this_kernel),
					    cmocka_unit_test(finds_pages_on_older_kernels) };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
