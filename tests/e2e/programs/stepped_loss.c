/* Usage: stepped_loss mprotect|pkey_mprotect|munmap|mmap|mremap libc|raw|N
 * A page of outer frames is taken away, and a signal handler allocates after each instruction of that call. With a
 * number, the handler instead jumps out after that many atomic instructions. The call is then made again, and later
 * undone. Right answer: in_handler and afterwards as many calls as it prints, with nothing leaked. */
#define _GNU_SOURCE
#include <pthread.h>
#include <setjmp.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "stepping.h"

enum { PAGE_BYTES = 4096, CALLS_TO_BE_CACHED = 300, ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS };

static char *page, *unreadable;
static long number;
static int is_raw;
static volatile int handler_calls, later_calls, locks_left;
static sigjmp_buf before_call;

OWN_FRAME void in_handler(void)
{
	free(sink = malloc(10));
	handler_calls++;
}

OWN_FRAME void afterwards(void)
{
	free(sink = malloc(30));
	later_calls++;
}

OWN_FRAME long take_away(void)
{
	enum { MOVE = MREMAP_MAYMOVE | MREMAP_FIXED };
	switch (number) {
	case SYS_mmap:
		return is_raw ? syscall(number, page, PAGE_BYTES, PROT_NONE, ANONYMOUS | MAP_FIXED, -1, 0L)
			      : (long)mmap(page, PAGE_BYTES, PROT_NONE, ANONYMOUS | MAP_FIXED, -1, 0);
	case SYS_mremap:
		return is_raw ? syscall(number, unreadable, PAGE_BYTES, PAGE_BYTES, MOVE, page)
			      : (long)mremap(unreadable, PAGE_BYTES, PAGE_BYTES, MOVE, page);
	case SYS_munmap:
		return is_raw ? syscall(number, page, PAGE_BYTES) : munmap(page, PAGE_BYTES);
	case SYS_mprotect:
		return is_raw ? syscall(number, page, PAGE_BYTES, PROT_NONE) : mprotect(page, PAGE_BYTES, PROT_NONE);
	default:
		return is_raw ? syscall(number, page, PAGE_BYTES, PROT_NONE, -1)
			      : pkey_mprotect(page, PAGE_BYTES, PROT_NONE, -1);
	}
}

static void jump_after_lock(void)
{
	enum { LOCK_PREFIX = 0xf0 };
	if (!locks_left || is_at_system_call())
		siglongjmp(before_call, 1);
	locks_left -= *(const unsigned char *)stepped_address == LOCK_PREFIX;
}

OWN_FRAME void jump_out(void)
{
	if (sigsetjmp(before_call, 1))
		return;
	start_stepping(jump_after_lock);
	take_away();
}

/* A stack is recognised while the page is there, and comes again while it is gone and once it is back. */
OWN_FRAME void jump_between_calls(void)
{
	for (volatile int turn = -CALLS_TO_BE_CACHED; turn < 3; turn++) {
		if (turn == 0) {
			jump_out();
			REQUIRE(take_away() != -1);
		}
		if (turn == 1)
			REQUIRE(mprotect(page, PAGE_BYTES, PROT_READ | PROT_WRITE) == 0);
		afterwards();
	}
}

OWN_FRAME void run_below(void)
{
	if (locks_left) {
		jump_between_calls();
	} else {
		start_stepping(in_handler);
		long result = take_away();
		is_stepping = 0;
		REQUIRE(result != -1);
		afterwards();
	}
	/* The callers are gone, and stdio would allocate. */
	char text[40];
	int length = snprintf(text, sizeof text, "%d %d\n", handler_calls, later_calls);
	_exit(write(STDOUT_FILENO, text, length) != length);
}

OWN_FRAME void descend(int depth)
{
	volatile char room[500];
	room[0] = 0;
	if (depth == 20)
		page = (char *)((size_t)room & -(size_t)PAGE_BYTES);
	if (depth)
		descend(depth - 1);
	else
		run_below();
	room[0] = 1;
}

/* The main thread's stack would grow back into a hole. */
static void *in_thread(void *unused)
{
	descend(40);
	return unused;
}

int main(int argc, char **argv)
{
	REQUIRE(argc == 3);
	const char *call = argv[1];
	number = strcmp(call, "munmap") == 0     ? SYS_munmap
		 : strcmp(call, "mmap") == 0     ? SYS_mmap
		 : strcmp(call, "mremap") == 0   ? SYS_mremap
		 : strcmp(call, "mprotect") == 0 ? SYS_mprotect
						 : SYS_pkey_mprotect;
	is_raw = strcmp(argv[2], "raw") == 0;
	locks_left = (int)strtol(argv[2], NULL, 10);
	REQUIRE((unreadable = mmap(NULL, PAGE_BYTES, PROT_NONE, ANONYMOUS, -1, 0)) != MAP_FAILED);
	/* The last argument, a bad offset, must get to the kernel. */
	REQUIRE(syscall(SYS_mmap, unreadable, PAGE_BYTES, PROT_NONE, ANONYMOUS | MAP_FIXED, -1, 1L) == -1);
	pthread_t thread;
	REQUIRE(pthread_create(&thread, NULL, in_thread, NULL) == 0);
	return pthread_join(thread, NULL);
}
