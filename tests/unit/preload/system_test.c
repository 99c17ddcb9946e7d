#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>
#include <sys/wait.h>

#include "preload/hooks/scratch.h"
#include "preload/platform/sandbox.h"
#include "preload/platform/system.h"

static void pieces_for_threads_share_few_mappings(UNUSED void **state)
{
	size_t mappings = 0;
	char *previous = NULL;
	for (int i = 0; i < 10000; i++) {
		char *piece = system_allocate_for_good(5000);
		assert_true(piece && piece[4999] == 0);
		mappings += (uintptr_t)piece != (uintptr_t)previous + 2UL * MACHINE_MIN_PAGE_BYTES;
		previous = piece;
	}
	assert_in_range(mappings, 1, 30);
}

static void *volatile left_behind;

static NOINLINE void take_scratch_and_leave(void)
{
	SCRATCH(scratch);
	left_behind = scratch_take(&scratch, 1 << 20);
	_exit(0);
}

static void what_a_child_of_vfork_leaves_is_cleared_away(UNUSED void **state)
{
	// NOLINTBEGIN(clang-analyzer-*): the hooks do the same in a child of vfork.
	pid_t child = vfork();
	if (child == 0)
		take_scratch_and_leave();
	// NOLINTEND(clang-analyzer-*)
	waitpid(child, NULL, 0);
	assert_true(system_is_mapped((uintptr_t)left_behind));
	SCRATCH(scratch);
	assert_non_null(scratch_take(&scratch, 5000));
	assert_false(system_is_mapped((uintptr_t)left_behind));
}

static void a_call_that_a_filter_forbids_is_not_made(UNUSED void **state)
{
	struct sock_filter code[] = { BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
				      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_gettid, 0, 1),
				      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
				      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW) };
	struct sandbox_filter *filter = sandbox_add(&(struct sock_fprog){ ARRAY_LENGTH(code), code });
	assert_int_equal(SYSCALL(SYS_gettid), -EPERM);
	assert_int_equal(SYSCALL(SYS_getpid), getpid());
	assert_true(sandbox_allows_recording() && sandbox_would_kill_new_library(false));
	sandbox_withdraw(filter);
	assert_int_equal(SYSCALL(SYS_gettid), gettid());
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(pieces_for_threads_share_few_mappings),
		cmocka_unit_test(what_a_child_of_vfork_leaves_is_cleared_away),
		cmocka_unit_test(a_call_that_a_filter_forbids_is_not_made),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
