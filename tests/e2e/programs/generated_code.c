/* Allocates through a few instructions that it has generated, whose address it prints with its pid. The test writes the
 * files that name them. Each line of input is a size and a count of blocks to leak, or the path of a file to map. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __aarch64__
/* stp x29, x30, [sp, -16]!; mov x29, sp; blr x1; ldp x29, x30, [sp], 16; ret */
static const unsigned code[] = { 0xa9bf7bfd, 0x910003fd, 0xd63f0020, 0xa8c17bfd, 0xd65f03c0 };
#else
/* push %rbp; mov %rsp, %rbp; call *%rsi; pop %rbp; ret */
static const unsigned char code[] = { 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd6, 0x5d, 0xc3 };
#endif

static void *volatile kept;

int main(void)
{
	void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	void *(*generated)(size_t, void *(*)(size_t)) = memcpy(page, code, sizeof code);
	__builtin___clear_cache(page, (char *)page + sizeof code);
	printf("%p %d READY\n", page, getpid());
	fflush(stdout);
	for (char line[4096], *rest; fgets(line, sizeof line, stdin);) {
		line[strcspn(line, "\n")] = '\0';
		if (*line == '/' && mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, open(line, O_RDONLY), 0) == MAP_FAILED)
			return 1;
		size_t size = strtoul(line, &rest, 10);
		for (size_t count = strtoul(rest, NULL, 10); count; count--)
			kept = generated(size, malloc);
	}
	return 0;
}
