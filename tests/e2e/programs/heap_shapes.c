/* Usage: heap_shapes SHAPE. Builds a heap of that shape, prints READY and waits for a line on standard input. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <unistd.h>

static void *volatile kept[4096];
static _Atomic int kept_count;
static pthread_barrier_t built;

static void *keep(void *block)
{
	return kept[kept_count++] = block;
}

/* Keeps 10 blocks of 56 bytes, with free chunks in the tcache, a fastbin and a bin between them. */
static void fragment(void)
{
	void *volatile small[40], *volatile large = malloc(5000);
	for (int i = 0; i < 40; i++)
		small[i] = malloc(56);
	free(large);
	for (int i = 0; i < 40; i++)
		if (i % 4)
			free(small[i]);
		else
			keep(small[i]);
}

/* 80 MB in all, which takes an arena two heaps. */
static void *fill_arena(void *argument)
{
	for (int i = 0; argument && i < 800; i++)
		keep(malloc(100008));
	fragment();
	pthread_barrier_wait(&built);
	pause();
	return NULL;
}

static void arenas(void)
{
	pthread_t thread;
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); /* Huge pages would make untouched blocks resident. */
	pthread_barrier_init(&built, NULL, 4);
	for (long i = 0; i < 3; i++)
		pthread_create(&thread, NULL, fill_arena, (void *)(long)!i);
	pthread_barrier_wait(&built);
	keep(malloc(1 << 20));
	keep(memalign(1 << 16, 1 << 21));
	fragment();
}

/* The program's own memory in the middle of the heap holds one of the 20 blocks. */
static void own_sbrk(void)
{
	for (int i = 0; i < 19; i++) {
		keep(malloc(100008));
		if (i == 5)
			*(void **)sbrk(12344) = malloc(100008);
	}
}

static void blocked_brk(void)
{
	keep(malloc(100008));
	if (mmap(sbrk(0), 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == MAP_FAILED)
		abort();
	for (int i = 0; i < 39; i++)
		keep(malloc(100008));
}

static void overflow(void)
{
	char *volatile block = keep(malloc(200));
	keep(malloc(200));
	memset(block, 'A', 216);
}

static void write_after_free(void)
{
	char *volatile block = malloc(200);
	free(block);
	for (int i = 0; i < 8; i++)
		((volatile char *)block)[i] = 'A';
}

static void *churn(void *argument)
{
	void *volatile blocks[64] = { 0 };
	for (unsigned seed = (unsigned)(long)argument;;) {
		int slot = rand_r(&seed) % 64;
		free(blocks[slot]);
		blocks[slot] = malloc(rand_r(&seed) % 3000 + 1);
	}
	return NULL;
}

static void busy(void)
{
	pthread_t thread;
	for (long i = 0; i < 4; i++)
		pthread_create(&thread, NULL, churn, (void *)i);
}

static void *wait_for_events(void *argument)
{
	struct epoll_event event;
	epoll_wait(epoll_create1(0), &event, 1, -1);
	_exit(3);
	return argument;
}

static void *write_much(void *argument)
{
	int ends[2];
	char *volatile text = calloc(1, 100008);
	/* A pipe starts with 16 pages, which may hold it all. */
	if (pipe(ends) != 0 || fcntl(ends[1], F_SETPIPE_SZ, 1 << 16) < 0 || write(ends[1], text, 100008) != 100008)
		_exit(4);
	return argument;
}

static void *send_much(void *argument)
{
	enum { BYTES = 4 << 20 };
	int ends[2], file = memfd_create("zeroes", 0);
	if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0 || ftruncate(file, BYTES) != 0 ||
	    sendfile(ends[1], file, NULL, BYTES) != BYTES)
		_exit(5);
	return argument;
}

/* Exits with 3, 4 or 5 if a call that is blocked for good returns. */
static void blocked_calls(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, wait_for_events, NULL);
	pthread_create(&thread, NULL, write_much, NULL);
	pthread_create(&thread, NULL, send_much, NULL);
	usleep(200000);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*build)(void);
	} shapes[] = { { "arenas", arenas },
		       { "own_sbrk", own_sbrk },
		       { "blocked_brk", blocked_brk },
		       { "overflow", overflow },
		       { "write_after_free", write_after_free },
		       { "busy", busy },
		       { "blocked_calls", blocked_calls } };
	for (size_t i = 0; argc == 2 && i < sizeof shapes / sizeof *shapes; i++) {
		char byte;
		if (strcmp(argv[1], shapes[i].name) != 0)
			continue;
		shapes[i].build();
		if (write(STDOUT_FILENO, "READY\n", 6) != 6 || read(STDIN_FILENO, &byte, 1) < 0)
			return 1;
		_exit(0);
	}
	return 2;
}
