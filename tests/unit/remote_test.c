/* The parts of attaching that can be judged without a second process. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail /* common/base/error.h has its own. */

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <string.h>
#include <unistd.h>

#include "common/base/macros.h"
#include "common/process/platform/platform.h"
#include "common/process/process_memory.h"
#include "common/process/remote/modules.h"
#include "common/process/remote/refusals.h"
#include "common/process/remote/seccomp.h"

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define SKIP_IF(test, value) BPF_JUMP(BPF_JMP | (test), (value), 1, 0)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, (action))

static void filter_that_kills_only_foreign_calls_is_harmless(UNUSED void **state)
{
	const struct sock_filter like_dockers[] = {
		LOAD(arch),
		SKIP_IF(BPF_JEQ, MACHINE_AUDIT_ARCH),
		RETURN(SECCOMP_RET_KILL),
		LOAD(nr),
		BPF_JUMP(BPF_JMP | BPF_JGE, 0x40000000, 0, 1),
		RETURN(SECCOMP_RET_KILL),
		SKIP_IF(BPF_JEQ, 1),
		RETURN(SECCOMP_RET_ERRNO | 1),
		RETURN(SECCOMP_RET_ALLOW),
	};
	assert_false(seccomp_filter_may_kill(like_dockers, ARRAY_LENGTH(like_dockers)));
}

static void filter_that_may_kill_is_noticed(UNUSED void **state)
{
	const struct sock_filter by_number[] = { LOAD(nr), SKIP_IF(BPF_JEQ, 319), RETURN(SECCOMP_RET_ALLOW),
						 RETURN(SECCOMP_RET_KILL_PROCESS) };
	const struct sock_filter by_argument[] = { LOAD(args), SKIP_IF(BPF_JSET, 4), RETURN(SECCOMP_RET_ALLOW),
						   RETURN(SECCOMP_RET_TRAP) };
	const struct sock_filter computed[] = { LOAD(args), BPF_STMT(BPF_RET | BPF_A, SECCOMP_RET_ALLOW) };
	assert_true(seccomp_filter_may_kill(by_number, ARRAY_LENGTH(by_number)));
	assert_true(seccomp_filter_may_kill(by_argument, ARRAY_LENGTH(by_argument)));
	assert_true(seccomp_filter_may_kill(computed, ARRAY_LENGTH(computed)));
}

static void expect_refusal(struct trace_rights rights, const char *cause, const char *remedy)
{
	struct error err;
	assert_false(refuse_for_rights(&rights, "process 7", &err));
	assert_non_null(strstr(err.text, cause));
	assert_non_null(strstr(err.text, remedy));
}

static void denied_permission_names_cause_and_remedy(UNUSED void **state)
{
	expect_refusal((struct trace_rights){ .yama_scope = 1, .same_user = true }, "ptrace_scope is 1", "sysctl");
	expect_refusal((struct trace_rights){ .yama_scope = 2, .same_user = true }, "ptrace_scope is 2", "as root");
	expect_refusal((struct trace_rights){ .yama_scope = 3, .has_ptrace_capability = true }, "ptrace_scope is 3",
		       "under heaptrack");
	expect_refusal((struct trace_rights){ .yama_scope = 1, .is_root = true }, "CAP_SYS_PTRACE", "--cap-add");
	expect_refusal((struct trace_rights){ .yama_scope = 1 }, "another user", "as root");
	expect_refusal((struct trace_rights){ .same_user = true }, "undumpable", "as root");
}

static void symbols_in_memory_agree_with_the_loader(UNUSED void **state)
{
	int memory_fd = process_memory_open(getpid(), O_RDONLY);
	struct modules modules = { 0 };
	struct error err;
	assert_true(modules_read(&modules, getpid(), memory_fd, &err));
	void *libc = dlopen("libc.so.6", RTLD_NOW | RTLD_NOLOAD);
	const char *const names[] = { "getppid", "dl_iterate_phdr", "mkfifo", "__errno_location" };
	for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
		uint64_t address = (uint64_t)dlsym(libc, names[i]);
		assert_int_equal(modules_libc_function(&modules, names[i]), address);
		assert_string_equal(modules_libc_function_at(&modules, address + 1, NULL), names[i]);
	}
	assert_int_equal(modules_libc_function(&modules, "no_such_function"), 0);
	assert_ptr_equal(modules_at(&modules, (uint64_t)expect_refusal), modules.program);
	assert_true(modules_libc_has_version(&modules, "GLIBC_2.17"));
	assert_false(modules_libc_has_version(&modules, "GLIBC_9.9"));
	dlclose(libc);
	modules_deinit(&modules);
	close(memory_fd);
}

/* As glibc before 2.34 leaves it in a program without libpthread. */
static void blank_descriptor_on_aarch64_is_known_by_its_storage(UNUSED void **state)
{
	_Alignas(16) uint64_t block[512] = { 0 }, table[4] = { 0 };
	const struct processor *processor = processor_for_elf(EM_AARCH64);
	uint64_t *pointer = &block[400];
	assert_int_equal(glibc_find_descriptor(NULL, processor, (uintptr_t)pointer), 0);
	*pointer = (uintptr_t)table;
	assert_int_equal(glibc_find_descriptor(NULL, processor, (uintptr_t)pointer), 0);
	table[2] = (uintptr_t)(pointer + 2);
	assert_in_range(glibc_find_descriptor(NULL, processor, (uintptr_t)pointer), (uintptr_t)block,
			(uintptr_t)pointer - 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(blank_descriptor_on_aarch64_is_known_by_its_storage),
		cmocka_unit_test(filter_that_kills_only_foreign_calls_is_harmless),
		cmocka_unit_test(filter_that_may_kill_is_noticed),
		cmocka_unit_test(denied_permission_names_cause_and_remedy),
		cmocka_unit_test(symbols_in_memory_agree_with_the_loader),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
