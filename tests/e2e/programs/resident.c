/* Makes about 96 MiB resident in the way that its argument names, and keeps it so for a while. */
#include <heaptrack_api.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BYTES = 96 << 20, THREADS = 24, PIECE = 1024 };

char table[BYTES];
void *volatile kept;
static pthread_barrier_t all_deep;

static void *touch(void *memory, size_t bytes)
{
	kept = memset(memory, 1, bytes);
	return kept;
}

static void *map(size_t bytes)
{
	return mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

static void fill_unseen(void)
{
	touch((void *)syscall(SYS_mmap, NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
	      BYTES);
}

/* Frees far more than is resident, but never much at once. Then waits for its input to end. */
static void linger(void)
{
	for (int i = 0; i < 4000; i++)
		free(touch(malloc(50000), 1));
	heaptrack_report_mark("ready");
	puts("ready");
	fflush(stdout);
	while (getchar() != EOF)
		;
}

static void *go_deep(void *unused)
{
	char frame[BYTES / THREADS];
	touch(frame, sizeof frame);
	pthread_barrier_wait(&all_deep);
	pause();
	return unused;
}

static void fill_stacks(void)
{
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 8 << 20);
	pthread_barrier_init(&all_deep, NULL, THREADS + 1);
	for (int i = 0; i < THREADS; i++)
		pthread_create(&(pthread_t){ 0 }, &attributes, go_deep, NULL);
	pthread_barrier_wait(&all_deep);
}

/* Returns the blocks as a list. */
static void **fill_heap(size_t count, size_t size)
{
	void **list = NULL;
	while (count--) {
		void **block = touch(malloc(size), size);
		*block = list;
		list = block;
	}
	return list;
}

/* These belong to an allocator that may be linked in beside glibc's. */
__attribute__((weak)) void *odd_malloc(size_t bytes);
__attribute__((weak)) void odd_free(void *block);

static void fill_other_heap(size_t count, size_t size, int kept_share)
{
	static void *blocks[BYTES / PIECE];
	for (size_t i = 0; i < count; i++)
		blocks[i] = touch(odd_malloc(size), size);
	for (size_t i = 0; i < count; i++)
		if (i % kept_share)
			odd_free(blocks[i]);
}

static void *leave_holes(void *unused)
{
	void **list = fill_heap(BYTES / PIECE, PIECE);
	for (int i = 0; list; i++) {
		void **next = *list;
		if (i % 10)
			free(list);
		list = next;
	}
	return unused;
}

/* The newest block stays, so that glibc cannot shrink its heap. */
static void tear_down_slowly(void **list)
{
	list = *list;
	for (int i = 0; list; i++) {
		void **next = *list;
		free(list);
		list = next;
		if (i % 1000 == 0)
			usleep(5000);
	}
}

int main(int argc, char **argv)
{
	const char *way = argc > 1 ? argv[1] : "";
	pthread_t thread;
	if (strcmp(way, "static") == 0) {
		touch(table, BYTES);
	} else if (strcmp(way, "mapped") == 0) {
		touch(map(BYTES), BYTES);
	} else if (strcmp(way, "reserved") == 0) {
		touch(map(1UL << 40), BYTES);
	} else if (strcmp(way, "unseen") == 0) {
		fill_unseen();
	} else if (strcmp(way, "unseen-after-spike") == 0) {
		free(touch(malloc(BYTES), BYTES));
		fill_unseen();
	} else if (strcmp(way, "unseen-beside-tiny") == 0) {
		fill_heap(BYTES / 32, 8);
		fill_unseen();
	} else if (strcmp(way, "unseen-beside-large-in-arena") == 0) {
		/* After this, glibc maps only larger blocks. */
		free(touch(malloc(1 << 20), 1));
		fill_heap(BYTES / 200000, 200000);
		free(touch(malloc(BYTES), BYTES));
		fill_unseen();
	} else if (strcmp(way, "small-and-mapped") == 0) {
		mallopt(M_MMAP_THRESHOLD, 32 << 10);
		fill_heap(BYTES / 65536, 64000);
	} else if (strcmp(way, "stacks") == 0) {
		fill_stacks();
	} else if (strcmp(way, "large") == 0) {
		touch(malloc(BYTES), BYTES);
	} else if (strcmp(way, "tiny") == 0) {
		free(touch(malloc(BYTES), BYTES));
		fill_heap(BYTES / 32, 8);
	} else if (strcmp(way, "spike") == 0) {
		free(touch(malloc(BYTES), BYTES));
	} else if (strcmp(way, "teardown") == 0) {
		tear_down_slowly(fill_heap(BYTES / PIECE, PIECE));
		return 0;
	} else if (strcmp(way, "holes") == 0) {
		leave_holes(NULL);
	} else if (strcmp(way, "holes-beside-large") == 0) {
		touch(malloc(BYTES + BYTES / 4), BYTES + BYTES / 4);
		leave_holes(NULL);
	} else if (strcmp(way, "holes-beside-other") == 0) {
		fill_other_heap(BYTES / PIECE / 2, PIECE, 1);
		leave_holes(NULL);
	} else if (strcmp(way, "holes-in-other") == 0) {
		fill_other_heap(BYTES / PIECE, PIECE, 3);
	} else if (strcmp(way, "large-holes-in-other") == 0) {
		fill_other_heap(BYTES / 200000, 200000, 10);
	} else if (strcmp(way, "holes-in-thread") == 0) {
		pthread_create(&thread, NULL, leave_holes, NULL);
		pthread_join(thread, NULL);
	} else if (strcmp(way, "inherited") == 0 || strcmp(way, "rewritten") == 0) {
		void **list = fill_heap(BYTES / PIECE, PIECE);
		if (fork() > 0)
			return wait(NULL) < 0;
		for (; *way == 'r' && list; list = *list)
			touch(list + 1, 8);
	}
	linger();
	return 0;
}
