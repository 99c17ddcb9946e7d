/* Calls the allocator and mmap from many stacks, with a stack pointer that is 8 bytes off, as hand-written and
 * generated code may. For x86-64.
 *
 * Right answer: allocate() makes 10000 calls, and leaks 100 bytes in every other. */
#include <alloca.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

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

int main(void)
{
	/* glibc itself needs an aligned stack to set up its heap and to enlarge it. */
	void *volatile room = malloc(2 << 20);
	free(room);
	room = malloc(1 << 20);
	free(room);
	for (int round = 0; round < ROUNDS; round++)
		allocate(16 + round % DEPTHS * 16);
	return 0;
}
