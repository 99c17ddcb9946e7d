#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <ctype.h>
#include <fcntl.h>
#include <ftw.h>
#include <link.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/macros.h"
#include "common/base/memory.h"
#include "common/symbols/symbolizer.h"

/* A function of 4 bytes with two less public aliases, then 4 bytes that belong to none. */
__asm__(".pushsection .text.sized, \"ax\"\n"
	".globl __sized\n"
	".weak sized\n"
	"__GI_sized: __sized: sized: .skip 8\n"
	".size __GI_sized, 4\n"
	".size __sized, 4\n"
	".size sized, 4\n"
	".popsection");
extern const char sized[];

static char folder[] = "/tmp/heaptrack-symbolizer-test.XXXXXX";

static uint64_t sized_offset(void)
{
	return (uintptr_t)sized - _r_debug.r_map->l_addr;
}

static struct symbol_module *add_path(struct symbolizer *symbolizer, const char *path, int root_fd)
{
	return symbolizer_add_module(symbolizer, &(struct module_source){ path, NULL, 0, -1, root_fd });
}

static struct symbol_module *add_self(struct symbolizer *symbolizer, const uint8_t *build_id, size_t bytes)
{
	AUTO_CLOSE int fd = open("/proc/self/exe", O_RDONLY);
	return symbolizer_add_module(symbolizer, &(struct module_source){ "/gone/program", build_id, bytes, fd, -1 });
}

static const char *name_at(struct symbolizer *symbolizer, struct symbol_module *module, uint64_t address)
{
	struct source_frames frames = symbolizer_resolve(symbolizer, module, address);
	return frames.count && frames.items[0].function ? frames.items[0].function : "none";
}

static void a_symbol_covers_only_its_size_under_its_public_name(UNUSED void **state)
{
	struct symbolizer *symbolizer = symbolizer_create(NULL);
	struct symbol_module *module = add_self(symbolizer, NULL, 0);
	assert_ptr_equal(module, add_self(symbolizer, NULL, 0));
	assert_string_equal(name_at(symbolizer, module, sized_offset() + 3), "sized");
	assert_string_equal(name_at(symbolizer, module, sized_offset() + 4), "none");
	assert_null(symbolizer_module_problem(symbolizer, module));
	symbolizer_destroy(symbolizer);
}

static void an_open_file_with_another_build_id_is_not_used(UNUSED void **state)
{
	struct symbolizer *symbolizer = symbolizer_create(NULL);
	struct symbol_module *module = add_self(symbolizer, (const uint8_t[]){ 1, 2, 3, 4 }, 4);
	assert_string_equal(name_at(symbolizer, module, sized_offset()), "none");
	assert_non_null(strstr(symbolizer_module_problem(symbolizer, module), "wrong build id"));
	symbolizer_destroy(symbolizer);
}

static void links_are_followed_inside_the_root(UNUSED void **state)
{
	AUTO_CLOSE int root = open(folder, O_PATH);
	AUTO_FREE char *outside = must_format("%s/program", folder);
	assert_int_equal(symlink("/program", "absolute"), 0);
	assert_int_equal(symlink("../../../absolute", "climbing"), 0);
	assert_int_equal(symlink(outside, "leaving"), 0);
	assert_int_equal(symlink("loop", "loop"), 0);
	struct symbolizer *symbolizer = symbolizer_create(NULL);
	assert_string_equal(name_at(symbolizer, add_path(symbolizer, "/climbing", root), sized_offset()), "sized");
	assert_string_equal(name_at(symbolizer, add_path(symbolizer, "/leaving", root), sized_offset()), "none");
	assert_string_equal(name_at(symbolizer, add_path(symbolizer, "/loop", root), sized_offset()), "none");
	symbolizer_destroy(symbolizer);
}

static void what_is_not_a_file_gives_no_names_at_once(UNUSED void **state)
{
	assert_int_equal(mkfifo("fifo", 0600), 0);
	struct symbolizer *symbolizer = symbolizer_create(NULL);
	const char *paths[] = { "./fifo", "/dev/zero", folder };
	for (size_t i = 0; i < ARRAY_LENGTH(paths); i++) {
		struct symbol_module *module = add_path(symbolizer, paths[i], -1);
		assert_string_equal(name_at(symbolizer, module, 0x1000), "none");
		assert_string_equal(symbolizer_module_problem(symbolizer, module), "the file was not found");
	}
	struct symbol_module *vdso = add_path(symbolizer, "linux-vdso.so.1", -1);
	assert_string_equal(name_at(symbolizer, vdso, 0x1000), "none");
	assert_null(symbolizer_module_problem(symbolizer, vdso));
	symbolizer_destroy(symbolizer);
}

enum { MANY_MODULES = 60 };

static void *resolve_in_many_modules(void *symbolizer)
{
	uintptr_t right = 0;
	for (uint64_t step = 0; step < 2; step++) {
		for (int i = 0; i < MANY_MODULES; i++) {
			AUTO_FREE char *path = must_format("./%.*d/../program", i + 1, 0);
			AUTO_FREE char *detour = must_format("%.*d", i + 1, 0);
			mkdir(detour, 0700);
			struct symbol_module *module = add_path(symbolizer, path, -1);
			right += strcmp(name_at(symbolizer, module, sized_offset() + step), "sized") == 0;
		}
	}
	return (void *)right;
}

static void threads_share_more_modules_than_there_are_workers(UNUSED void **state)
{
	struct symbolizer *symbolizer = symbolizer_create(NULL);
	pthread_t threads[3];
	for (size_t i = 0; i < ARRAY_LENGTH(threads); i++)
		assert_int_equal(pthread_create(&threads[i], NULL, resolve_in_many_modules, symbolizer), 0);
	for (size_t i = 0; i < ARRAY_LENGTH(threads); i++) {
		void *right;
		pthread_join(threads[i], &right);
		assert_int_equal((uintptr_t)right, 2 * MANY_MODULES);
	}
	symbolizer_destroy(symbolizer);
}

static void more_look_ups_than_a_socket_holds_are_all_answered(UNUSED void **state)
{
	struct symbolizer *symbolizer = symbolizer_create(NULL);
	struct symbol_module *module = add_self(symbolizer, NULL, 0);
	for (uint64_t i = 0; i < 100000; i++)
		symbolizer_prefetch(symbolizer, module, UINT64_C(1) << 40 | i);
	assert_string_equal(name_at(symbolizer, module, sized_offset()), "sized");
	symbolizer_destroy(symbolizer);
}

static pid_t only_child_of(pid_t parent)
{
	AUTO_CLOSEDIR DIR *processes = opendir("/proc");
	for (struct dirent *entry; processes && (entry = readdir(processes));) {
		AUTO_FREE char *path = must_format("/proc/%s/stat", entry->d_name);
		AUTO(buffer_deinit) struct buffer line = { 0 };
		if (isdigit(entry->d_name[0]) && read_file(path, 4096, &line) &&
		    strtol(strrchr(line.bytes, ')') + strlen(") S "), NULL, 10) == parent)
			return strtol(line.bytes, NULL, 10);
	}
	fail_msg("process %d has no child", parent);
	abort();
}

static void reap_servers(void)
{
	while (wait(NULL) > 0)
		continue;
}

static void a_crashed_worker_leaves_the_symbol_table(UNUSED void **state)
{
	reap_servers();
	struct symbolizer *symbolizer = symbolizer_create(NULL);
	struct symbol_module *module = add_self(symbolizer, NULL, 0);
	symbolizer_resolve(symbolizer, module, sized_offset());

	/* Stopped, the worker cannot answer before it is killed. */
	pid_t worker = only_child_of(only_child_of(getpid()));
	assert_int_equal(kill(worker, SIGSTOP), 0);
	uint64_t address = (uintptr_t)reap_servers - _r_debug.r_map->l_addr;
	symbolizer_prefetch(symbolizer, module, address);
	assert_int_equal(kill(worker, SIGKILL), 0);

	struct source_frames frames = symbolizer_resolve(symbolizer, module, address);
	assert_int_equal(frames.count, 1);
	assert_string_equal(frames.items[0].function, "reap_servers");
	assert_null(frames.items[0].file);
	assert_non_null(strstr(symbolizer_module_problem(symbolizer, module), "symbol table"));
	symbolizer_destroy(symbolizer);
}

static void workers_hold_no_descriptor_of_ours_and_end_with_us(UNUSED void **state)
{
	reap_servers();
	int ends[2];
	assert_int_equal(pipe(ends), 0);
	struct symbolizer *symbolizer = symbolizer_create(NULL);
	symbolizer_resolve(symbolizer, add_self(symbolizer, NULL, 0), sized_offset());
	close(ends[1]);
	struct pollfd reader = { .fd = ends[0] };
	assert_int_equal(poll(&reader, 1, 0), 1);
	close(ends[0]);

	pid_t worker = only_child_of(only_child_of(getpid()));
	symbolizer_destroy(symbolizer);
	reap_servers();
	assert_int_equal(kill(worker, 0), -1);
}

static int enter_folder_with_program(UNUSED void **state)
{
	AUTO(buffer_deinit) struct buffer program = { 0 };
	if (!mkdtemp(folder) || chdir(folder) != 0 || !read_file("/proc/self/exe", 1 << 30, &program))
		return -1;
	AUTO_CLOSE int fd = open("program", O_WRONLY | O_CREAT, 0600);
	return write_all(fd, program.bytes, program.length) ? 0 : -1;
}

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int kind, UNUSED struct FTW *walk)
{
	return remove(path);
}

static int remove_folder(UNUSED void **state)
{
	return nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_symbol_covers_only_its_size_under_its_public_name),
		cmocka_unit_test(an_open_file_with_another_build_id_is_not_used),
		cmocka_unit_test(links_are_followed_inside_the_root),
		cmocka_unit_test(what_is_not_a_file_gives_no_names_at_once),
		cmocka_unit_test(threads_share_more_modules_than_there_are_workers),
		cmocka_unit_test(more_look_ups_than_a_socket_holds_are_all_answered),
		cmocka_unit_test(a_crashed_worker_leaves_the_symbol_table),
		cmocka_unit_test(workers_hold_no_descriptor_of_ours_and_end_with_us),
	};
	return cmocka_run_group_tests(tests, enter_folder_with_program, remove_folder);
}
