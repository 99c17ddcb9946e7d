/* Usage: many_methods COUNT. Allocates through so many generated methods, which a perf map names. Then it replaces one
 * in a hundred of them, and allocates for a while after each. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { METHOD_BYTES = 32, REPLACED_SHARE = 100, CALLS_AFTER_REPLACING = 10000 };

#ifdef __aarch64__
/* stp x29, x30, [sp, -16]!; mov x29, sp; blr x1; ldp x29, x30, [sp], 16; ret */
static const unsigned code[] = { 0xa9bf7bfd, 0x910003fd, 0xd63f0020, 0xa8c17bfd, 0xd65f03c0 };
#else
/* push %rbp; mov %rsp, %rbp; call *%rsi; pop %rbp; ret */
static const unsigned char code[] = { 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd6, 0x5d, 0xc3 };
#endif

static void generate_and_call(FILE *map, char *start, int calls)
{
	static int number;
	void *(*method)(size_t, void *(*)(size_t)) = memcpy(start, code, sizeof code);
	__builtin___clear_cache(start, start + sizeof code);
	fprintf(map, "%p %x method_%d\n", start, METHOD_BYTES, number++);
	fflush(map);
	while (calls--)
		free(method(16, malloc));
}

int main(int argc, char **argv)
{
	size_t count = argc == 2 ? strtoul(argv[1], NULL, 10) : 0;
	char path[64];
	snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
	char *methods = mmap(NULL, count * METHOD_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC,
			     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	FILE *map = methods == MAP_FAILED ? NULL : fopen(path, "we");
	if (!map)
		return 1;
	for (size_t i = 0; i < count; i++)
		generate_and_call(map, methods + i * METHOD_BYTES, 1);
	for (size_t i = 0; i < count; i += REPLACED_SHARE)
		generate_and_call(map, methods + i * METHOD_BYTES, CALLS_AFTER_REPLACING);
	fclose(map);
	return unlink(path);
}
