/* Allocates through random chains of generated code and compiled functions. The generated code has a real frame
 * pointer, or data on either side of how far one may be from the stack pointer. Each block has as many bytes as its
 * stack should have frames. For x86-64. */
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { ROUNDS = 200000, REACH_BYTES = 0x4000, LONGEST_CHAIN = 3 };

#define PICK(array) ((array)[random() % (sizeof(array) / sizeof *(array))])

static void *volatile sink;
static void (*chain[LONGEST_CHAIN + 1])(void);
static volatile int position, depth;

/* Calls the function with `offset` plus the masked stack pointer in the register. */
static void (*generated)(void (*function)(void), uintptr_t offset, uintptr_t mask);

/* push %rbp; and %rsp, %rdx; lea (%rdx, %rsi), %rbp; call *%rdi; pop %rbp; ret */
static const char code[] = "\x55\x48\x21\xe2\x48\x8d\x2c\x32\xff\xd7\x5d\xc3";

static void allocates(void)
{
	sink = malloc(depth + 1);
}

static void leaves_it(void)
{
	depth++;
	chain[position++]();
	sink = NULL;
}

static void saves_it(void)
{
	__asm__ volatile("xor %%ebp, %%ebp" ::: "rbp");
	depth++;
	chain[position++]();
	sink = NULL;
}

static void has_its_own(void)
{
	sink = __builtin_alloca(position * 16 + 1);
	depth++;
	chain[position++]();
	sink = NULL;
}

static void generates(void)
{
	static const intptr_t offsets[] = { 0, 0, 0, 1, -1, -8, -64, REACH_BYTES, REACH_BYTES + 1, REACH_BYTES + 16 };
	uintptr_t data[] = { 0, 1, -1, -127, -125, random() * 16, random() * 0x9e3779b97f4a7c15 };
	bool is_near = random() % 3;
	uintptr_t offset = is_near ? (uintptr_t)PICK(offsets) : PICK(data);
	depth = is_near && !offset ? depth + 2 : is_near && offset == REACH_BYTES ? 2 : 1;
	generated(chain[position++], offset, is_near ? UINTPTR_MAX : 0);
	sink = NULL;
}

__attribute__((noinline)) static void run_chain(void)
{
	static void (*const links[])(void) = { leaves_it, saves_it, has_its_own, generates, generates };
	int length = random() % (LONGEST_CHAIN + 1);
	for (int i = 0; i < length; i++)
		chain[i] = PICK(links);
	chain[length] = allocates;
	position = 0;
	depth = 2;
	generates();
	sink = NULL;
}

int main(void)
{
	void *page = mmap(NULL, sizeof code, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	generated = memcpy(page, code, sizeof code);
	/* Wherever the edge of the reach falls, it finds a frame record that leads to one more frame. */
	_Alignas(16) volatile uintptr_t records[2 * REACH_BYTES / sizeof(uintptr_t)];
	for (size_t i = 0; i < sizeof records / sizeof *records; i++)
		records[i] = i % 2 ? (uintptr_t)page + 10 : 0;
	for (int round = 0; round < ROUNDS; round++)
		run_chain();
	return 0;
}
