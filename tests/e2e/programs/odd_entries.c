/* Usage: odd_entries FUNCTION [wait]. Has a pool whose allocating functions begin in ways that are hard to hook, for
 * --hook malloc=FUNCTION,free=pool_free. With "wait", it prints READY and goes on when the file "stop" appears.
 * Right answer, as calls / leaked bytes: pool_kept 100 / 2400, pool_returned 100 / 0. */
#include "attach_common.h"

#include <stdint.h>

#define SITE __attribute__((noipa, optimize("no-optimize-sibling-calls"))) static

__attribute__((used)) static _Alignas(16) char pool[1 << 16], *next_block = pool;
__attribute__((used)) static int turns;

typedef void *allocator(size_t);
allocator bump;
void pool_free(void *block);

#ifdef __aarch64__
#include "odd_entries_aarch64.h"
#else
#include "odd_entries_x86_64.h"
#endif

#define DECLARE(name) allocator name;
#define LIST(name) { #name, name },
ODD_FUNCTIONS(DECLARE)

SITE void pool_kept(allocator *function)
{
	sink = call_knowingly(function, 24);
}

SITE void pool_returned(allocator *function)
{
	pool_free(call_knowingly(function, 16));
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		allocator *function;
	} functions[] = { ODD_FUNCTIONS(LIST) };
	allocator *function = bump;
	for (size_t i = 0; argc > 1 && i < sizeof functions / sizeof *functions; i++)
		if (strcmp(argv[1], functions[i].name) == 0)
			function = functions[i].function;
	say("READY\n");
	if (argc > 2)
		wait_for_stop();
	for (int i = 0; i < 100; i++) {
		pool_kept(function);
		pool_returned(function);
	}
	say("OK\n");
	return 0;
}
