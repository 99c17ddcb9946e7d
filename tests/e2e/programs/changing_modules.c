/* One thread loads and unloads a plugin, while others allocate under generated code, whose module is looked up each
 * time. Right answers, as calls / bytes leaked: under_generated_code 20000 / 0, plugin_b 200 / 1000400, and plugin_run
 * of the plugin that stays, whose variable holds its block, 1 / 41 more. */
#include "attach_common.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>

enum { THREADS = 2, CALLS = 10000, LOADS = 200 };

static void (*call_from_generated_code)(void (*)(void));

KEEP static void under_generated_code(void)
{
	sink = malloc(33);
	free(sink);
	sink = NULL;
}

static void *work(void *unused)
{
	for (int i = 0; i < CALLS; i++)
		call_from_generated_code(under_generated_code);
	return unused;
}

static void *run_plugin(const char *path)
{
	void *plugin = dlopen(path, RTLD_NOW);
	REQUIRE(plugin);
	((void (*)(void))dlsym(plugin, "plugin_run"))();
	return plugin;
}

int main(void)
{
#ifdef __aarch64__
	/* stp x29, x30, [sp, -16]!; mov x29, sp; blr x0; ldp x29, x30, [sp], 16; ret */
	static const unsigned code[] = { 0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0 };
#else
	/* push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret */
	static const unsigned char code[] = { 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3 };
#endif
	void *page = mmap(NULL, sizeof code, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	REQUIRE(page != MAP_FAILED);
	*(void **)&call_from_generated_code = memcpy(page, code, sizeof code);
	__builtin___clear_cache(page, (char *)page + sizeof code);
	run_plugin("./attach_plugin.so");
	pthread_t threads[THREADS];
	for (int i = 0; i < THREADS; i++)
		REQUIRE(pthread_create(&threads[i], NULL, work, NULL) == 0);
	for (int i = 0; i < LOADS; i++)
		REQUIRE(dlclose(run_plugin("./plugin_b.so")) == 0);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	say("OK\n");
	return 0;
}
