/* Measures two of the library's mechanisms beside the obvious other way, and prints the rows of a table. */
#define UNW_LOCAL_ONLY
#include <dlfcn.h>
#include <fcntl.h>
#include <libunwind.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "preload/transport/lane.h"
#include "preload/unwind/step.h"

enum { ROUNDS = 20000, RECORDS = 1 << 25, RECORD_WORDS = 4, BATCH_WORDS = 1 << 13, RING_WORDS = 1 << 19 };

static uint64_t ring[RING_WORDS];
static _Alignas(128) _Atomic uint64_t head;
static _Alignas(128) _Atomic uint64_t tail;
static volatile uint64_t sink;
static int channel[2];

static double thread_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static void *read_pipe(void *argument)
{
	static uint64_t batch[BATCH_WORDS];
	while (read(channel[0], batch, sizeof batch) > 0)
		sink = batch[0];
	return argument;
}

static void *read_ring(void *argument)
{
	while (tail < (uint64_t)RECORDS * RECORD_WORDS) {
		usleep(100);
		uint64_t sum = 0, end = head;
		for (uint64_t at = tail; at < end; at++)
			sum += ring[at % RING_WORDS];
		sink = sum;
		tail = end;
	}
	return argument;
}

/* The sender's CPU time for one record. Both ways stage it in memory that the reader could take a tail from. */
static double send_ns(bool through_pipe)
{
	pthread_t reader;
	if (pipe(channel) != 0 || fcntl(channel[1], F_SETPIPE_SZ, 1 << 20) < 0)
		abort();
	head = tail = 0;
	pthread_create(&reader, NULL, through_pipe ? read_pipe : read_ring, NULL);
	double began = thread_ns();
	for (uint64_t at = 0; at < (uint64_t)RECORDS * RECORD_WORDS;) {
		uint64_t *batch = through_pipe ? ring : &ring[at % RING_WORDS];
		while (!through_pipe && at + BATCH_WORDS - tail > RING_WORDS)
			usleep(100);
		for (size_t i = 0; i < BATCH_WORDS; i += RECORD_WORDS) {
			for (size_t word = 0; word < RECORD_WORDS; word++)
				batch[i + word] = at++;
			if (!through_pipe)
				machine_prefetch_for_writing(&batch[i] + LANE_PREFETCH_WORDS);
			atomic_store_explicit(&head, at, memory_order_release);
		}
		if (through_pipe && write(channel[1], batch, BATCH_WORDS * sizeof *batch) < 0)
			abort();
	}
	double spent = thread_ns() - began;
	close(channel[1]);
	pthread_join(reader, NULL);
	close(channel[0]);
	return spent / RECORDS;
}

/* libunwind shows which register a frame depends on only by stepping twice, and a first visit misses its cache. */
static void compare_learning(void)
{
	unw_context_t context;
	unw_cursor_t cursor;
	double ours_ns = 0, theirs_ns = 0;
	int frames = 0;
	unw_set_caching_policy(unw_local_addr_space, UNW_CACHE_NONE);
	unw_getcontext(&context);
	for (unw_init_local(&cursor, &context); unw_step(&cursor) > 0; frames++) {
		static struct cfi_frame scratch;
		struct address_range range;
		struct elf_image elf;
		unw_word_t address;
		unw_get_reg(&cursor, UNW_REG_IP, &address);
		if (!libc_find_module(address, &range) || !elf_image_read_at(NULL, range.start, &elf))
			continue;
		struct cfi_module module = { elf.bias, elf.segments, elf.segment_count, elf.unwind_header, 0 };
		double began = thread_ns();
		for (int i = 0; i < ROUNDS && libc_find_module(address, &range); i++)
			sink = step_learn(&module, address, &scratch).bits;
		double between = thread_ns();
		for (int i = 0; i < 2 * ROUNDS; i++) {
			unw_cursor_t copy = cursor;
			sink = unw_step(&copy);
		}
		ours_ns += between - began;
		theirs_ns += thread_ns() - between;
	}
	printf("| Learning a return address | %.0f | two steps of libunwind | %.0f |\n", ours_ns / ROUNDS / frames,
	       theirs_ns / ROUNDS / frames);
}

int main(void)
{
	double ring_ns = send_ns(false);
	printf("| Sending 32 bytes | %.1f | 64 KiB batches through a 1 MiB pipe | %.1f |\n", ring_ns, send_ns(true));
	compare_learning();
	return 0;
}
