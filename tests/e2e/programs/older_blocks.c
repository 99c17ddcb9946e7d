// build: -D_GNU_SOURCE
/* Replaces blocks with others of the same size and stack, so that only their ages tell them apart. */
#include <heaptrack_api.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SLOTS = 100 };

static void *volatile slots[SLOTS];

static __attribute__((noinline)) void replace(int count)
{
	for (int i = 0; i < count; i++) {
		void *newer = malloc(1000);
		free(slots[i]);
		slots[i] = newer;
	}
}

static int free_after_attach(void)
{
	replace(SLOTS);
	void *mapping = mmap(NULL, 8192, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char line;
	if (write(STDOUT_FILENO, "READY\n", 6) < 0 || read(STDIN_FILENO, &line, 1) < 0)
		return 1;
	replace(60);
	replace(10);
	slots[SLOTS - 1] = realloc(slots[SLOTS - 1], 5000);
	return munmap(mapping, 8192);
}

static __attribute__((noinline)) int map_memfd(int flags, size_t bytes)
{
	int fd = memfd_create("shared", 0);
	return ftruncate(fd, (off_t)bytes) || mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, fd, 0) == MAP_FAILED;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *mark;
		int count;
	} tests[] = { { "first", SLOTS }, { "second", 30 }, { "third", 20 }, { "fourth", 0 } };
	if (argc > 1 && strcmp(argv[1], "attach") == 0)
		return free_after_attach();
	if (argc > 1)
		return map_memfd(MAP_SHARED, 1 << 20) || map_memfd(MAP_PRIVATE, 1 << 16);
	for (volatile size_t i = 0; i < sizeof tests / sizeof *tests; i++) {
		heaptrack_report_mark(tests[i].mark);
		replace(tests[i].count);
	}
	for (int i = 0; i < 5000; i++)
		heaptrack_report_mark("many");
	replace(1);
	return 0;
}
