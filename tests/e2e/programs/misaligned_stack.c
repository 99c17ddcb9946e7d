// build: -ldl
/* Calls the allocator and mmap from many stacks, with a stack pointer that is 8 bytes off, as hand-written and
 * generated code may. For x86-64. With "exec" it runs another program in that way instead. With a library's path,
 * it makes its calls from that one's call().
 *
 * Right answer: allocate() makes 10000 calls, and leaks 100 bytes in every other. */
#include <alloca.h>
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { ROUNDS = 5000, DEPTHS = 500 };

/* The function's further arguments are those of an anonymous mapping. */
uintptr_t misaligned(uintptr_t first, uintptr_t second, void *function);
__asm__(".text; .globl misaligned; .type misaligned, @function; misaligned: .cfi_startproc;"
	"mov %rdx, %rax; mov $3, %edx; mov $0x22, %ecx; mov $-1, %r8; xor %r9d, %r9d; call *%rax; ret;"
	".cfi_endproc; .size misaligned, . - misaligned");

__attribute__((noinline)) static void allocate(size_t depth_bytes)
{
	*(volatile char *)alloca(depth_bytes) = 0;
	misaligned(misaligned(24, 0, malloc), 0, free);
	misaligned(0, 100, realloc);
	misaligned(misaligned(0, 4096, mmap), 4096, munmap);
}

static void allocate_often(void)
{
	/* The next hook reads the name again. */
	prctl(PR_SET_NAME, "renamed");
	for (int round = 0; round < ROUNDS; round++)
		allocate(16 + round % DEPTHS * 16);
}

int main(int count, char **words)
{
	if (count > 1 && strcmp(words[1], "exec") == 0)
		return misaligned((uintptr_t) "/bin/true", (uintptr_t)words, execv);
	/* glibc itself needs an aligned stack to set up its heap and to enlarge it. */
	void *volatile room = malloc(2 << 20);
	free(room);
	room = malloc(1 << 20);
	free(room);
	if (count > 1)
		((void (*)(void (*)(void)))dlsym(dlopen(words[1], RTLD_NOW), "call"))(allocate_often);
	else
		allocate_often();
	return 0;
}
