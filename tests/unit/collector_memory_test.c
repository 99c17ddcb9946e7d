/* What the collector does about memory that runs short: the program's, and its own. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include "collector/server/flush_pace.h"
#include "collector/server/memory_shortage.h"
#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/macros.h"
#include "common/base/memory.h"

#include <cmocka.h>
#include <ftw.h>

enum { MB = 1000000 };

static void a_rise_is_never_far_ahead_of_the_file(UNUSED void **state)
{
	struct flush_pace pace = { 0 };
	uint64_t written = 0;
	for (uint64_t ms = 1, bytes = MB; bytes <= 2000 * MB; ms++, bytes += MB) {
		if (flush_pace_is_urgent(&pace, ms, bytes))
			flush_pace_note_flush(&pace, ms, written = bytes);
		assert_true(bytes < 40 * MB || written >= bytes / 20 * 19);
		assert_true(bytes != 200 * MB || flush_pace_is_rising(&pace, ms));
	}
	assert_false(flush_pace_is_rising(&pace, 3000));
}

static void a_swinging_heap_is_hurried_only_once(UNUSED void **state)
{
	struct flush_pace pace = { 0 };
	for (uint64_t ms = 1; ms < 5000; ms++) {
		uint64_t bytes = ms % 100 * MB;
		bool is_urgent = flush_pace_is_urgent(&pace, ms, bytes);
		assert_false(is_urgent && ms > 100);
		if (is_urgent || ms % 500 == 0)
			flush_pace_note_flush(&pace, ms, bytes);
	}
}

static void put(const char *root, const char *name, const char *text)
{
	AUTO_FREE char *path = must_format("%s/%s", root, name);
	assert_true(make_parent_folders(path));
	FILE *file = fopen(path, "w");
	assert_non_null(file);
	fputs(text, file);
	fclose(file);
}

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int type, UNUSED struct FTW *walk)
{
	return remove(path);
}

static void the_tightest_control_group_counts(UNUSED void **state)
{
	char root[] = "/tmp/groups.XXXXXX";
	assert_non_null(mkdtemp(root));
	put(root, "slice/memory.max", "1000\n");
	put(root, "slice/memory.current", "900\n");
	put(root, "slice/memory.stat", "anon 600\nfile 300\ninactive_file 200\nactive_file 50\n");
	put(root, "slice/unit/memory.max", "max\n");
	put(root, "memory/memory.limit_in_bytes", "500\n");
	put(root, "memory/memory.usage_in_bytes", "480\n");
	put(root, "memory/memory.stat", "cache 9\ninactive_file 1\ntotal_inactive_file 7\ntotal_active_file 2\n");
	assert_int_equal(cgroup_free_bytes("0::/slice/unit\n", root), 350);
	assert_int_equal(cgroup_free_bytes("0::/\n", root), UINT64_MAX);
	/* In a container, version 1 names a path of the host's, and mounts that group at the top. */
	assert_int_equal(cgroup_free_bytes("4:memory:/docker/1f\n0::/slice\n", root), 29);
	assert_int_equal(nftw(root, remove_entry, 4, FTW_DEPTH | FTW_PHYS), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(a_rise_is_never_far_ahead_of_the_file),
					    cmocka_unit_test(a_swinging_heap_is_hurried_only_once),
					    cmocka_unit_test(the_tightest_control_group_counts) };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
