/* Usage: meanwhile paused|forked|nested|sampled. Things happen while the allocator is at work. With -DLIBRARY, this is
 * that allocator.
 *
 * In the first three, another thread gets a realloc's old address before the realloc returns. The old block is from a
 * pause, is from before a fork, or is freed by a call that the hooks see. Right answer: reuse 1 call / 777 leaked, and
 * first leaks nothing. In the last, the recording is paused during a malloc. Right answer: large leaks nothing. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "heaptrack_api.h"
#include "sites.h"

enum { REUSED_BYTES = 777, LARGE_BYTES = 1 << 20, HEAD_BYTES = 16 };

extern void (*volatile after_realloc)(void), (*volatile in_large_malloc)(void);
extern volatile bool realloc_calls_free;

#ifdef LIBRARY
void (*volatile after_realloc)(void), (*volatile in_large_malloc)(void);
volatile bool realloc_calls_free;

static _Alignas(HEAD_BYTES) char heap[16 << 20];
static atomic_size_t used_bytes;
static void *_Atomic spare;

static size_t *size_of(void *block)
{
	return (size_t *)((uintptr_t)block - HEAD_BYTES);
}

static void *take(size_t bytes)
{
	void *block = bytes == REUSED_BYTES ? atomic_exchange(&spare, NULL) : NULL;
	if (!block)
		block = heap + atomic_fetch_add(&used_bytes, (bytes / HEAD_BYTES + 2) * HEAD_BYTES) + HEAD_BYTES;
	*size_of(block) = bytes;
	return block;
}

static void give_back(void *block)
{
	if (block && *size_of(block) == REUSED_BYTES)
		spare = block;
}

void *malloc(size_t bytes)
{
	if (bytes == LARGE_BYTES && in_large_malloc)
		in_large_malloc();
	return take(bytes);
}

void *calloc(size_t count, size_t bytes)
{
	return memset(take(count * bytes), 0, count * bytes);
}

void free(void *block)
{
	give_back(block);
}

void *realloc(void *old, size_t bytes)
{
	void *block = take(bytes);
	if (old)
		memcpy(block, old, *size_of(old) < bytes ? *size_of(old) : bytes);
	void (*volatile release)(void *) = realloc_calls_free ? free : give_back;
	release(old);
	if (after_realloc)
		after_realloc();
	return block;
}
#else
LEAKS(first, REUSED_BYTES)
LEAKS(large, LARGE_BYTES)

OWN_FRAME void *reuse(void *old)
{
	REQUIRE((sink = malloc(REUSED_BYTES)) == old);
	return NULL;
}

OWN_FRAME void grow(void)
{
	sink = realloc(sink, 2000);
}

static void reuse_on_another_thread(void)
{
	pthread_t thread;
	after_realloc = NULL;
	REQUIRE(pthread_create(&thread, NULL, reuse, sink) == 0 && pthread_join(thread, NULL) == 0);
}

static void pause_recording(void)
{
	heaptrack_report_pause();
}

int main(int argc, char **argv)
{
	REQUIRE(argc == 2);
	if (strcmp(argv[1], "sampled") == 0) {
		in_large_malloc = pause_recording;
		large();
		heaptrack_report_resume();
		free(sink);
		return 0;
	}
	if (strcmp(argv[1], "paused") == 0)
		pause_recording();
	first();
	heaptrack_report_resume();
	int status;
	if (strcmp(argv[1], "forked") == 0 && fork() != 0)
		return wait(&status) < 0 || status != 0;
	realloc_calls_free = strcmp(argv[1], "nested") == 0;
	after_realloc = reuse_on_another_thread;
	grow();
	return 0;
}
#endif
