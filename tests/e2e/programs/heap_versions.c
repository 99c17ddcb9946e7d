/* Usage: heap_versions CASE. Builds a heap whose layout differs between versions of glibc, prints READY and waits for
 * the end of its input. Each case loses one block and holds all else. */
#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define SITE __attribute__((noipa)) static

static void *volatile kept[16];

SITE void lose(size_t bytes)
{
	kept[15] = malloc(bytes);
	kept[15] = NULL;
}

SITE void large_caches(void)
{
	for (int i = 0; i < 8; i++)
		kept[i] = malloc(2000 + 3000 * i);
	lose(1000);
	for (int i = 0; i < 8; i++) {
		free(kept[i]);
		kept[i] = NULL;
	}
}

SITE void only_mmapped(void)
{
	kept[0] = malloc(1 << 20);
	for (int i = 1; i < 12; i++)
		kept[i] = memalign((size_t)16 << i, 1 << 20);
	lose(3000000);
}

/* The only pointer to a held block is in the middle of 8 TiB. */
SITE void reservation(void)
{
	size_t bytes = (size_t)1 << 43;
	void **pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	pages[bytes / 2 / sizeof *pages] = malloc(500);
	lose(1000);
}

/* What an allocator without symbols looks like. */
SITE void own_pool(void)
{
	kept[0] = memset(mmap(NULL, 8 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, 8 << 20);
	lose(1000);
}

/* A free chunk links to the main arena's bins. Clearing a link there makes the arena one that nobody knows. */
SITE void unknown_arena(void)
{
	void *volatile *volatile chunk = malloc(5000);
	lose(1000);
	free((void *)chunk);
	((void *volatile *)chunk[0])[202] = NULL; /* NOLINT(clang-analyzer-unix.Malloc) */
}

SITE void wipe_stack(void)
{
	volatile char bytes[16384];
	for (size_t i = 0; i < sizeof bytes; i++)
		bytes[i] = 0;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*build)(void);
	} cases[] = { { "large_caches", large_caches },
		      { "only_mmapped", only_mmapped },
		      { "reservation", reservation },
		      { "own_pool", own_pool },
		      { "unknown_arena", unknown_arena } };
	for (size_t i = 0; argc == 2 && i < sizeof cases / sizeof *cases; i++)
		if (strcmp(argv[1], cases[i].name) == 0)
			cases[i].build();
	wipe_stack();
	char byte;
	_exit(write(STDOUT_FILENO, "READY\n", 6) != 6 || read(STDIN_FILENO, &byte, 1) < 0);
}
