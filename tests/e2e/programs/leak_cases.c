/* Usage: leak_cases CASE. Each case loses 1000 bytes in `lose`, unless it says otherwise, and holds all else. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define SITE __attribute__((noipa)) static

static void *volatile kept[8], *volatile dropped_by_destructor;
static _Thread_local void *volatile per_thread;

SITE void *lose(size_t bytes)
{
	void *volatile block = malloc(bytes);
	return block;
}

SITE void *hold(void)
{
	void *volatile block = calloc(1, 500);
	return block;
}

__attribute__((destructor)) static void drop_late(void)
{
	dropped_by_destructor = NULL;
}

/* The last block before glibc's top chunk, whose header lies inside it. */
static void last_block(void)
{
	lose(1000);
}

/* Stale copies of the pointer lie all over the part of the stack that exit goes on to use. */
SITE void dead_frames(void)
{
	void *volatile copies[500];
	copies[0] = lose(1000);
	for (int i = 1; i < 500; i++)
		copies[i] = copies[0];
}

static void *run_dead_frames(void *argument)
{
	dead_frames();
	return argument;
}

static void *return_block(void *argument)
{
	per_thread = argument;
	return lose(1000);
}

static void run_thread(void *(*function)(void *))
{
	pthread_t thread;
	pthread_create(&thread, NULL, function, NULL);
	pthread_join(thread, NULL);
}

static void ended_thread(void)
{
	run_thread(run_dead_frames);
}

static void ignored_result(void)
{
	run_thread(return_block);
}

/* The only pointer was in a block that is freed, and whose memory a held block then gets. */
static void reused_memory(void)
{
	void *volatile *table = malloc(400);
	table[20] = lose(1000);
	free((void *)table);
	kept[0] = malloc(400);
}

static void destructor(void)
{
	dropped_by_destructor = lose(1000);
}

static void own_mapping(void)
{
	void **pages = mmap(NULL, 1L << 30, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	pages[1000000] = hold();
	void **gone = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	gone[0] = lose(1000);
	munmap(gone, 4096);
}

/* AArch64 ignores the top byte of a pointer. */
static void tagged_pointer(void)
{
	kept[0] = (char *)hold() + (0x5aUL << 56);
	lose(1000);
}

/* Loses 3,001,000 bytes. */
static void large_blocks(void)
{
	void *volatile *outer = lose(3000000);
	outer[300000] = lose(1000);
	void *volatile *held = kept[0] = realloc(calloc(1, 100), 2000000);
	held[200000] = hold();
	kept[1] = malloc(0);
}

static void libraries(void)
{
	static pthread_key_t key;
	pthread_key_create(&key, NULL);
	pthread_setspecific(key, hold());
	per_thread = hold();
	setenv("HOME", "/nowhere", 1);
	dlopen("libm.so.6", RTLD_NOW);
	fopen("/dev/null", "r");
	lose(1000);
}

static void end_holding(void (*end)(int))
{
	void *volatile on_stack = hold();
	lose(1000);
	end(!on_stack);
}

static void calls_exit(void)
{
	end_holding(exit);
}

static void calls_underscore_exit(void)
{
	end_holding(_exit);
}

static void calls_quick_exit(void)
{
	end_holding(quick_exit);
}

/* The stale copies lie far below the frames that exit uses. */
SITE void far_dead_frames(void)
{
	volatile char distance[1 << 16];
	distance[0] = 0;
	dead_frames();
	distance[1] = 0;
}

/* Ends below a protected page of its frames, which holds a block, as under a garbage collector's stack barrier. */
static void split_stack(void)
{
	void *volatile frames[3 << 13];
	void *volatile *page = (void *)((size_t)(frames + (3 << 12)) & -(size_t)getpagesize());
	page[0] = hold();
	mprotect((void *)page, getpagesize(), PROT_NONE);
	far_dead_frames();
	exit(0);
}

static void *outlive_main(void *argument)
{
	usleep(50000);
	kept[0] = hold();
	lose(1000);
	return argument;
}

static void main_ends_first(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, outlive_main, NULL);
	pthread_exit(NULL);
}

/* A stack that is a heap block is searched whole, so what finished calls have left on it would hold the lost block. */
__attribute__((noreturn)) SITE void clears_stack_and_exits(int status)
{
	char below[8192];
	explicit_bzero(below, sizeof below);
	exit(status);
}

static void ends_in_coroutine(void)
{
	end_holding(clears_stack_and_exits);
}

static void coroutine(void)
{
	static ucontext_t outer, inner;
	void *volatile on_outer_stack = hold();
	getcontext(&inner);
	inner.uc_stack = (stack_t){ .ss_sp = malloc(65536), .ss_size = 65536 };
	makecontext(&inner, ends_in_coroutine, !on_outer_stack);
	swapcontext(&outer, &inner);
}

static void exits_in_handler(int number)
{
	_exit(!number);
}

static void exits_in_coroutine(void)
{
	exit(0);
}

static void switch_by_signal(stack_t stack)
{
	sigaltstack(&stack, NULL);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = exits_in_handler, .sa_flags = SA_ONSTACK }, NULL);
	raise(SIGUSR1);
}

static void switch_by_context(stack_t stack)
{
	static ucontext_t outer, inner;
	getcontext(&inner);
	inner.uc_stack = stack;
	makecontext(&inner, exits_in_coroutine, 0);
	swapcontext(&outer, &inner);
}

static void switch_by_hand(stack_t stack)
{
	size_t page_bytes = getpagesize();
	char *top = (char *)stack.ss_sp + stack.ss_size;
	mprotect((void *)(((size_t)stack.ss_sp + page_bytes) & -page_bytes), page_bytes, PROT_NONE);
#ifdef __aarch64__
	__asm__ volatile("mov sp, %0; blr %1" : : "r"(top), "r"(exits_in_coroutine) : "memory");
#else
	__asm__ volatile("mov %0, %%rsp; call *%1" : : "r"(top), "r"(exits_in_coroutine) : "memory");
#endif
}

SITE void hold_and_switch(void (*go)(stack_t), stack_t stack)
{
	void *volatile suspended = hold();
	go(stack);
	free(suspended);
}

/* The process ends on a stack that is an array in this frame. The frames that hold a block lie below that. */
SITE void end_on_inner_stack(void (*go)(stack_t))
{
	_Alignas(16) char array[1 << 18];
	run_thread(run_dead_frames);
	hold_and_switch(go, (stack_t){ .ss_sp = array, .ss_size = sizeof array });
}

static void inner_signal_stack(void)
{
	end_on_inner_stack(switch_by_signal);
}

static void inner_coroutine(void)
{
	end_on_inner_stack(switch_by_context);
}

static void inner_guarded_stack(void)
{
	end_on_inner_stack(switch_by_hand);
}

/* The child keeps a block only through one of its parent's. */
static void forked(void)
{
	void *volatile *inherited = kept[0] = hold();
	if (fork() == 0) {
		inherited[0] = hold();
		lose(1000);
		return;
	}
	wait(NULL);
}

/* Its table is the only holder of its blocks, and is always on the move. */
static void *keep_resizing(void *argument)
{
	enum { HELD = 50 };
	void **table = calloc(HELD, sizeof *table);
	for (unsigned round = 0;; round++) {
		table = realloc(table, HELD * sizeof *table + (round % 2 ? 0 : round % 50 * 2000));
		free(table[round % HELD]);
		table[round % HELD] = hold();
	}
	return argument;
}

static void busy_threads(void)
{
	lose(1000);
	pthread_t thread;
	for (int i = 0; i < 4; i++)
		pthread_create(&thread, NULL, keep_resizing, NULL);
	usleep(30000);
}

static void killed(void)
{
	lose(1000);
	raise(SIGKILL);
}

static void untraceable(void)
{
	lose(1000);
	prctl(PR_SET_DUMPABLE, 0);
}

static void wait_for_line(const char *announcement)
{
	char byte;
	if (write(STDOUT_FILENO, announcement, strlen(announcement)) < 0 || read(STDIN_FILENO, &byte, 1) < 0)
		abort();
}

/* Waits to be attached to. One block is held only by an older one, and the destructor loses another 1000 bytes. */
static void attached(void)
{
	void *volatile *older = kept[0] = hold();
	wait_for_line("READY\n");
	older[0] = hold();
	dropped_by_destructor = lose(1000);
	run_thread(run_dead_frames);
	wait_for_line("LOST\n");
}

#define CASE(name) \
	{ \
#name, name \
	}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} cases[] = { CASE(last_block),       CASE(dead_frames),
		      CASE(ended_thread),     CASE(ignored_result),
		      CASE(reused_memory),    CASE(destructor),
		      CASE(own_mapping),      CASE(tagged_pointer),
		      CASE(large_blocks),     CASE(libraries),
		      CASE(calls_exit),       CASE(calls_underscore_exit),
		      CASE(calls_quick_exit), CASE(main_ends_first),
		      CASE(coroutine),        CASE(forked),
		      CASE(busy_threads),     CASE(killed),
		      CASE(untraceable),      CASE(attached),
		      CASE(split_stack),      CASE(inner_signal_stack),
		      CASE(inner_coroutine),  CASE(inner_guarded_stack) };
	for (size_t i = 0; argc == 2 && i < sizeof cases / sizeof *cases; i++) {
		if (strcmp(argv[1], cases[i].name) == 0) {
			cases[i].run();
			return 0;
		}
	}
	return 2;
}
