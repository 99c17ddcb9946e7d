/* Usage: drain_rate [PATTERN]. Measures the collector alone: fills lanes as a process would, and times their draining,
 * compression and writing. Prints its CPU time for an allocation and its free, in all and for each stage, and the rate
 * that the slowest stage allows. With HEAPTRACK_MANY_CORES set, the stages have threads as on a large machine. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "collector/drain/merge.h"
#include "collector/output/writer.h"

enum { PAIRS = 6000000, STACKS = 4, MANY_BLOCKS = 1 << 21, FEW_BLOCKS = 1024, PAIRS_PER_FILL = 16384 };

static struct shared_file file;
static struct ledger ledger;
static struct merge merge;
static struct writer writer;
static struct test_lane {
	struct wire_lane *positions;
	uint64_t *words, head, calls, time;
	size_t length;
} lanes[WIRE_EXTENT_LANES], *lane;
static uint64_t random_state = 1;
static bool is_timed;

static uint32_t random_below(uint32_t limit)
{
	random_state = random_state * 6364136223846793005 + 1442695040888963407;
	return (random_state >> 32) * limit >> 32;
}

static void put(uint64_t word)
{
	lane->words[lane->head++ & (lane->length - 1)] = word;
	if (lane != lanes && lane->head % lane->length == 0) {
		bool is_low;
		uint32_t id = wire_buffer_take(shared_file_buffer_pool(&file), &is_low);
		lane->positions->buffers[wire_lap_slot(lane->head * sizeof word)] = id;
		lane->words = (uint64_t *)shared_file_buffer(&file, id);
	}
}

/* With times for tickets, each record has its own, and threads take turns between an allocation and its free. */
static void put_time(void)
{
	if (is_timed)
		put(wire_ticket(lane->time += 1 + random_below(400)));
}

static void send_allocation(uint64_t offset, uint64_t size, size_t stack)
{
	put_time();
	if ((lane->head + 1) % lane->length == 0)
		put(wire_head(WIRE_WRAP, 0, 0));
	put(wire_head(WIRE_NUMBERED, 1, ((lane - lanes + 1) << 32) + offset));
	put(wire_numbered(WIRE_MALLOC, size, 0, stack));
}

static void send_free(uint64_t offset)
{
	put_time();
	put(wire_head(WIRE_FREE, 0, ((lane - lanes + 1) << 32) + offset));
}

static void churn(uint64_t call)
{
	uint64_t offset = call % 3 ? (1 + call % FEW_BLOCKS) * 96 : 0;
	if (offset)
		send_free(offset);
	send_allocation(offset, offset ? 16 + call % 8 * 16 : 40, offset != 0);
	if (!offset)
		send_free(offset);
}

/* Builds a large structure and frees it again, as interpreters do. */
static void sweep(uint64_t call)
{
	uint64_t block = call * 2 % (MANY_BLOCKS / 4);
	for (uint64_t i = block; i < block + 2; i++) {
		if (call * 2 / (MANY_BLOCKS / 4) % 2)
			send_free(i * 64);
		else
			send_allocation(i * 64, 24 + i % 5 * 8, i % STACKS);
	}
}

static void random_sizes(UNUSED uint64_t call)
{
	send_allocation(0, 1 + random_below(100000), 0);
	send_free(0);
}

static void new_sizes(uint64_t call)
{
	send_allocation(0, call, 0);
	send_free(0);
}

static void replace_one_of(uint32_t blocks, uint64_t call)
{
	uint64_t offset = (call < blocks ? call : random_below(blocks)) * 48;
	if (call >= blocks)
		send_free(offset);
	send_allocation(offset, 16 + call % 4 * 16, 0);
}

static void many_live(uint64_t call)
{
	replace_one_of(MANY_BLOCKS, call);
}

static void shared_live(uint64_t call)
{
	replace_one_of(MANY_BLOCKS / 16, call);
}

static const struct pattern {
	const char *name;
	void (*send_pair)(uint64_t call);
	uint32_t threads, pairs_per_ticket; /* 0 for times. */
} patterns[] = {
	{ "churn", churn, 1, PAIRS_PER_FILL },
	{ "sweep", sweep, 1, PAIRS_PER_FILL },
	{ "random-sizes", random_sizes, 1, PAIRS_PER_FILL },
	{ "new-sizes", new_sizes, 1, PAIRS_PER_FILL },
	{ "many-live", many_live, 1, PAIRS_PER_FILL },
	{ "2-threads", churn, 2, 1 },
	{ "16-threads", churn, 16, 1 },
	{ "64-threads", churn, 64, 1 },
	{ "16-threads-timed", churn, 16, 0 },
	{ "64-threads-timed", churn, 64, 0 },
	{ "16-threads-many-live", shared_live, 16, 1 },
	{ "16-threads-in-bursts", churn, 16, 64 },
	{ "64-threads-in-bursts", churn, 64, 64 },
};

static double cpu_ns(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static void start_lanes(uint32_t count)
{
	for (uint32_t i = 0; i < count; i++) {
		lane = &lanes[i];
		*lane = (struct test_lane){ shared_file_lane(&file, i), (uint64_t *)shared_file_buffer(&file, i),
					    .length = wire_lane_bytes(i) / sizeof(uint64_t) };
		for (size_t stack = 0; stack < STACKS; stack++) {
			put(wire_head(WIRE_MALLOC, 2, 16 + i * 64 + stack));
			put(wire_allocation(1, 0, 0));
			put(0x401000 + stack);
			put(wire_head(WIRE_NUMBER_STACK, 0, stack));
		}
	}
	file.header->lane_count = count;
}

/* Threads take their turns in a random order, as they would on cores of their own. */
static void fill_lanes(const struct pattern *pattern)
{
	is_timed = !pattern->pairs_per_ticket;
	for (size_t i = 0; is_timed && i < pattern->threads; i++) {
		lane = &lanes[i];
		lane->time = file.header->clock;
		for (size_t sent = 0; sent < PAIRS_PER_FILL / pattern->threads; sent++)
			pattern->send_pair(lane->calls++);
	}
	for (size_t i = 0; is_timed && i < pattern->threads; i++)
		file.header->clock = MAX(file.header->clock, lanes[i].time);
	for (size_t sent = 0; !is_timed && sent < PAIRS_PER_FILL; sent += pattern->pairs_per_ticket) {
		lane = &lanes[random_below(pattern->threads)];
		put(wire_ticket(++file.header->clock));
		for (size_t i = 0; i < pattern->pairs_per_ticket; i++)
			pattern->send_pair(lane->calls++);
	}
	for (size_t i = 0; i < pattern->threads; i++)
		lanes[i].positions->head = lanes[i].head * sizeof(uint64_t);
}

static void ignore_close(UNUSED struct writer *closed)
{
}

static bool measure(const struct pattern *pattern, struct error *err)
{
	if (!shared_file_init(&file, err))
		return false;
	ledger_init(&ledger, &(struct ledger_settings){ .pid = 0 });
	merge = (struct merge){ .file = &file, .ledger = &ledger };
	many_cores_init(&merge.cores);
	writer_init(&writer, open("/dev/null", O_WRONLY | O_CLOEXEC), NULL, NULL);
	start_lanes(pattern->threads);
	double draining_ns = 0, others_ns = cpu_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns(CLOCK_PROCESS_CPUTIME_ID);
	for (size_t sent = 0; sent < PAIRS; sent += PAIRS_PER_FILL) {
		fill_lanes(pattern);
		double start_ns = cpu_ns(CLOCK_THREAD_CPUTIME_ID);
		ledger.now_ms = sent / 20000;
		while (merge_round(&merge))
			;
		if (sent + PAIRS_PER_FILL >= PAIRS)
			writer_finish(&writer, ledger_finish_chunk(&ledger, ledger.now_ms), ignore_close);
		else if (ledger_chunk_is_full(&ledger))
			writer_submit(&writer, ledger_finish_chunk(&ledger, ledger.now_ms));
		draining_ns += cpu_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
	}
	others_ns += cpu_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_ns(CLOCK_THREAD_CPUTIME_ID);
	clockid_t clock;
	double mixing_ns = merge.mixing.side.is_started && pthread_getcpuclockid(merge.mixing.side.thread, &clock) == 0
				   ? cpu_ns(clock)
				   : 0;
	double compressing_ns = MAX(others_ns - mixing_ns, 0), slowest_ns = MAX(mixing_ns, compressing_ns);
	printf("| %s | %.1f | %.1f | %.1f | %.1f | %.0f | %.3f |\n", pattern->name, (draining_ns + others_ns) / PAIRS,
	       draining_ns / PAIRS, mixing_ns / PAIRS, compressing_ns / PAIRS,
	       PAIRS * 1e3 / MAX(draining_ns, slowest_ns), (double)writer.whole_bytes / PAIRS);
	bool is_whole = !merge.malformed && !ledger.unseen_frees;
	merge_deinit(&merge);
	ledger_deinit(&ledger);
	shared_file_deinit(&file);
	return is_whole || fail(err, "the collector did not take %s as it was meant", pattern->name);
}

int main(int argc, char **argv)
{
	struct error err;
	puts("| Pattern | ns for a pair | Draining thread | Mixing | Compressing | Million pairs a second | File bytes for a pair |\n|---|--:|--:|--:|--:|--:|--:|");
	for (size_t i = 0; i < ARRAY_LENGTH(patterns); i++) {
		if ((argc < 2 || strcmp(argv[1], patterns[i].name) == 0) && !measure(&patterns[i], &err)) {
			fprintf(stderr, "drain_rate: %s\n", err.text);
			return 1;
		}
	}
	return 0;
}
