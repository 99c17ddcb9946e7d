/* Usage: interrupted_realloc nested|busy. Another flow of the same thread comes between the two records of a realloc.
 * It is left inside a hook, or makes a realloc of its own, which is interrupted in turn, 100 deep. With -DLIBRARY, this
 * is the allocator that lets it.
 *
 * Right answer: first 4 calls, of which only the one whose realloc fails leaks its 500 bytes; reuse 1 call / 500. */
#define _GNU_SOURCE
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "sites.h"

extern void (*volatile in_realloc)(void), (*volatile in_mremap)(void);

#ifdef LIBRARY
void (*volatile in_realloc)(void), (*volatile in_mremap)(void);
void *__libc_realloc(void *old, size_t bytes);

void *realloc(void *old, size_t bytes)
{
	void (*meanwhile)(void) = in_realloc;
	in_realloc = NULL;
	void *block = __libc_realloc(old, bytes);
	if (meanwhile)
		meanwhile();
	return block;
}

void *mremap(void *old, size_t old_bytes, size_t bytes, int flags, ...)
{
	in_mremap();
	return old_bytes == bytes && !flags ? old : MAP_FAILED;
}
#else
enum { BYTES = 500, MOVED_BYTES = 1 << 20 };

static ucontext_t host, guest;
static bool is_nested, reuses_meanwhile;
static void *old_block;

LEAKS(first, BYTES)
LEAKS(reuse, BYTES)

static void switch_to_host(void)
{
	REQUIRE(swapcontext(&guest, &host) == 0);
}

static void remap(void)
{
	void *page = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	in_mremap = switch_to_host;
	REQUIRE(mremap(page, 4096, 4096, 0) == page);
}

static void nest(void)
{
	static volatile int depth;
	void *block = sink = malloc(8);
	in_realloc = ++depth < 100 ? nest : NULL;
	free(sink = realloc(block, 16));
	depth--;
}

static void come_between(void)
{
	static char stack[1 << 16];
	if (is_nested) {
		nest();
	} else {
		getcontext(&guest);
		guest.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof stack };
		guest.uc_link = &host;
		makecontext(&guest, remap, 0);
		REQUIRE(swapcontext(&host, &guest) == 0);
	}
	if (reuses_meanwhile) {
		reuse();
		REQUIRE(sink == old_block);
	}
}

OWN_FRAME void resize(size_t bytes)
{
	first();
	old_block = sink;
	in_realloc = come_between;
	free(sink = realloc(old_block, bytes));
	if (!is_nested)
		REQUIRE(swapcontext(&host, &guest) == 0);
	free(sink = realloc(sink = malloc(8), 16));
}

int main(int argc, char **argv)
{
	is_nested = strcmp(argv[argc - 1], "nested") == 0;
	/* The small blocks are then ready, and are not cut from the one that has moved. */
	nest();
	/* This gives the block a neighbour, so that it cannot grow in place. */
	first();
	void *hole = sink;
	sink = malloc(2000);
	free(hole);
	resize(MOVED_BYTES);
	reuses_meanwhile = true;
	resize(MOVED_BYTES * 2);
	reuses_meanwhile = false;
	resize(PTRDIFF_MAX);
	return 0;
}
#endif
