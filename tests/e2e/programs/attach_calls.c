/* Idles until the stop file appears, then allocates through every kind of reference to the allocator.
 * Right answers, as calls / bytes leaked: direct 100 / 700400, temporary 100 / 0, inside_libc 100 / 600,
 * static_table 100 / 700500, plugin_run 100 / 4100, older_block 1 / 900. A forked child: in_child 1 / 7008.
 * It then runs itself with an argument: after_exec 1 / 7009. */
#include "attach_common.h"

#include <dlfcn.h>
#include <spawn.h>
#include <sys/wait.h>

extern char __executable_start[], edata[];

static struct {
	void *(*volatile get)(size_t);
} table = { malloc };

KEEP static void direct(void)
{
	sink = malloc(7004);
}

KEEP static void temporary(void)
{
	sink = malloc(64);
	free(sink);
	sink = NULL;
}

KEEP static void inside_libc(const char *text)
{
	sink = strdup(text);
}

KEEP static void static_table(void)
{
	sink = table.get(7005);
}

KEEP static void older_block(void *to_free, void *to_resize)
{
	free(to_free);
	sink = realloc(to_resize, 900);
}

KEEP static void in_child(void)
{
	sink = malloc(7008);
}

KEEP static void after_exec(void)
{
	sink = malloc(7009);
}

static size_t writable_bytes(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	size_t from, to, total = 0;
	char mode[5];
	while (fscanf(maps, "%zx-%zx %4s%*[^\n]", &from, &to, mode) == 3)
		if (mode[1] == 'w' && from >= (size_t)__executable_start && from < (size_t)edata)
			total += to - from;
	fclose(maps);
	return total;
}

static void start_children(char *program)
{
	int status;
	pid_t child = fork();
	if (child == 0) {
		in_child();
		_exit(0);
	}
	REQUIRE(waitpid(child, &status, 0) == child && status == 0);
	REQUIRE(posix_spawn(&child, program, NULL, NULL, (char *[]){ program, "again", NULL }, environ) == 0);
	REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

int main(int argc, char **argv)
{
	if (argc > 1) {
		after_exec();
		return 0;
	}
	size_t writable_at_start = writable_bytes();
	void *volatile older[] = { malloc(5000), malloc(500) };
	say("READY\n");
	wait_for_stop();
	/* Found only through the program's own search path. */
	void *plugin = dlopen("attach_plugin.so", RTLD_LAZY);
	REQUIRE(plugin);
	for (int i = 0; i < 100; i++) {
		direct();
		temporary();
		inside_libc("hello");
		static_table();
		((void (*)(void))dlsym(plugin, "plugin_run"))();
	}
	older_block(older[0], older[1]);
	REQUIRE(writable_bytes() == writable_at_start);
	start_children(argv[0]);
	return at_stop();
}
