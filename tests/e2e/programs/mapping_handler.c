/* A library whose signal handler keeps calling hooks, wherever the program is. The latest page stays mapped.
 * With -DPOINTS_AT_LOCALS, the handler has the address of a variable where a frame pointer would be. With
 * -DTHROUGH_PYTHON, it maps through the interpreter's allocator of arenas. */
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/time.h>

enum { PAGE_BYTES = 4096 };

static void *_Atomic page;

#ifdef THROUGH_PYTHON
void get_arena_allocator(void *allocator) __asm__("PyObject_GetArenaAllocator");

static struct {
	void *context;
	void *(*allocate)(void *context, size_t bytes);
	void (*release)(void *context, void *arena, size_t bytes);
} arenas;
#endif

static void map_in_handler(int number)
{
	(void)number;
#if defined POINTS_AT_LOCALS && defined __x86_64__
	void *locals[] = { NULL, &number };
	register void *pointer __asm__("rbp") = locals;
	__asm__ volatile("" : "+r"(pointer) : : "memory");
#endif
#ifdef THROUGH_PYTHON
	void *fresh = arenas.allocate(arenas.context, PAGE_BYTES);
#else
	void *fresh = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
#endif
#if defined POINTS_AT_LOCALS && defined __x86_64__
	__asm__ volatile("" : : "r"(pointer));
#endif
	void *old = atomic_exchange(&page, fresh);
	if (old)
		munmap(old, PAGE_BYTES);
}

void set_timer(int us)
{
#ifdef THROUGH_PYTHON
	get_arena_allocator(&arenas);
#endif
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = map_in_handler, .sa_flags = SA_RESTART }, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, us }, { 0, us } }, NULL);
}
