/* Usage: odd_stacks altstack|coroutine|thread|deep|vla [STACK_BYTES, default 32768]. Prints OK. Calls / leaked bytes:
 * in_handler 10 / 60010 (below raise_signal), in_coroutine 20 / 120040 (below coroutine_body), in_small_thread 10 /
 * 60030, at_bottom 1 / 6004 (below 500 recurse frames and main), under_vla 10 / 60050 (below with_alloca, with_vla,
 * main). */
#define _GNU_SOURCE
#include <alloca.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <ucontext.h>

#define NOINLINE __attribute__((noipa)) static
#define SITE(name, n) \
	NOINLINE void name(void) \
	{ \
		sink = malloc(n); \
	}

static void *volatile sink;
static size_t stack_size = 32768;
static ucontext_t home, coroutines[2];

SITE(in_handler, 6001)
SITE(in_coroutine, 6002)
SITE(in_small_thread, 6003)
SITE(at_bottom, 6004)
SITE(under_vla, 6005)

/* The inaccessible margins turn any overrun into a fault. */
static stack_t guarded_stack(void)
{
	enum { GUARD = 65536 };
	char *p = mmap(NULL, stack_size + 2 * GUARD, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (p == MAP_FAILED || mprotect(p + GUARD, stack_size, PROT_READ | PROT_WRITE))
		exit(2);
	return (stack_t){ .ss_sp = p + GUARD, .ss_size = stack_size };
}

NOINLINE void handler(int sig)
{
	(void)sig;
	in_handler();
	sink = NULL;
}
NOINLINE void raise_signal(void)
{
	raise(SIGUSR1);
	sink = NULL;
}

static int run_altstack(void)
{
	stack_t stack = guarded_stack();
	struct sigaction sa = { .sa_handler = handler, .sa_flags = SA_ONSTACK };
	if (sigaltstack(&stack, NULL) || sigaction(SIGUSR1, &sa, NULL))
		return 1;
	for (int i = 0; i < 10; i++)
		raise_signal();
	return 0;
}

NOINLINE void coroutine_body(int id)
{
	for (;;) {
		in_coroutine();
		swapcontext(&coroutines[id], &home);
	}
}

static int run_coroutines(void)
{
	for (volatile int id = 0; id < 2; id++) {
		getcontext(&coroutines[id]);
		coroutines[id].uc_stack = guarded_stack();
		makecontext(&coroutines[id], (void (*)(void))coroutine_body, 1, id);
	}
	for (volatile int i = 0; i < 20; i++)
		swapcontext(&home, &coroutines[i % 2]);
	return 0;
}

NOINLINE void *thread_body(void *arg)
{
	for (int i = 0; i < 10; i++)
		in_small_thread();
	return arg;
}

static int run_thread(void)
{
	pthread_attr_t attr;
	pthread_t t;
	pthread_attr_init(&attr);
	return pthread_attr_setstacksize(&attr, MAX(stack_size, (size_t)PTHREAD_STACK_MIN)) ||
	       pthread_create(&t, &attr, thread_body, NULL) || pthread_join(t, NULL);
}

NOINLINE void recurse(int depth)
{
	if (depth > 1)
		recurse(depth - 1);
	else
		at_bottom();
	sink = NULL;
}

NOINLINE void with_alloca(size_t n)
{
	sink = memset(alloca(n), 0x5a, n);
	under_vla();
	sink = NULL;
}
NOINLINE void with_vla(size_t n)
{
	char v[n];
	sink = memset(v, 0xa5, n);
	with_alloca(3 * n);
	sink = NULL;
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";
	int failed = 0;
	if (argc > 2)
		stack_size = strtoul(argv[2], NULL, 0);
	if (!strcmp(mode, "altstack"))
		failed = run_altstack();
	else if (!strcmp(mode, "coroutine"))
		failed = run_coroutines();
	else if (!strcmp(mode, "thread"))
		failed = run_thread();
	else if (!strcmp(mode, "deep"))
		recurse(500);
	else if (!strcmp(mode, "vla"))
		for (size_t i = 1; i <= 10; i++)
			with_vla(i * 1237);
	else
		failed = 1;
	puts(failed ? "FAIL" : "OK");
	return failed;
}
