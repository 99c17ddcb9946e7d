#include "collector/server/resident_size.h"

#include <fcntl.h>
#include <stdatomic.h>

#include "collector/server/process_facts.h"
#include "common/base/cleanup.h"
#include "common/base/units.h"
#include "common/process/live_thread.h"
#include "common/process/page_count.h"
#include "common/process/proc_files.h"
#include "common/process/threads.h"

enum {
	/* A process with less private memory than this is not worth a split. */
	SMALLEST_SPLIT_BYTES = 2 << 20,
	/* Nor is a child that ends before its first split is due, unless it has gained this much. */
	SMALLEST_BRIEF_GAIN_BYTES = 8 << 20,
	/* A change of one part in this many calls for a new split. So does time, as pages stop being shared. */
	NOTABLE_CHANGE = 32,
	SHORTEST_PAUSE_MS = 50,
	BUSY_PAUSE_MS = 1000,
	IDLE_PAUSE_MS = 30000,
	/* Splits take at most one part in so many of a process's time, and of one core for all processes together. */
	PROCESS_TIME_SHARE = 200,
	PROCESS_CREDIT_MS = 4000,
	COLLECTOR_TIME_SHARE = 20,
	COLLECTOR_CREDIT_NS = 1000000000,
	SAMPLED_BLOCKS = 4096,
	/* glibc gives no smaller block a mapping of its own, unless it is told to. */
	LARGE_BLOCK_BYTES = 128 << 10,
	/* Such a block starts this far into a page, unless it is aligned further. */
	MAPPED_BLOCK_OFFSET = 16,
};

/* In pages. `shared` are those of files and shared memory. */
struct reading {
	uint64_t resident, shared;
};

static bool read_statm(int statm_fd, struct reading *reading)
{
	char text[128] = "", *end;
	if (pread(statm_fd, text, sizeof text - 1, 0) <= 0)
		return false;
	reading->resident = strtoull(text + strcspn(text, " "), &end, 10);
	reading->shared = strtoull(end, NULL, 10);
	return reading->resident != 0 && reading->shared <= reading->resident;
}

static bool take_reading(struct resident_size *size, struct reading *reading)
{
	if (read_statm(size->statm_fd, reading))
		return true;
	/* The file belongs to one thread, and shows nothing once that has exited. */
	cleanup_close(&size->statm_fd);
	size->tid = process_live_thread(size->pid);
	size->statm_fd = open(proc_path(size->tid, "statm").text, O_RDONLY | O_CLOEXEC);
	return read_statm(size->statm_fd, reading);
}

static uint64_t read_high_water_pages(const struct resident_size *size)
{
	AUTO(buffer_deinit) struct buffer status = { 0 };
	return proc_read(size->tid, "status", &status) ? proc_size_bytes(&status, "VmHWM:", 0) / getpagesize() : 0;
}

void resident_size_init(struct resident_size *size, pid_t pid, bool attached, bool is_first)
{
	/* A split would be much of the cost of a short child, and would keep a process waiting just after an attach. */
	*size = (struct resident_size){ .pid = pid,
					.statm_fd = -1,
					.is_child = !attached && !is_first,
					.may_use_built_in = attached,
					.next_split_ms = attached || !is_first ? SHORTEST_PAUSE_MS : 0 };
	struct reading reading;
	if (!take_reading(size, &reading))
		return;
	size->older_pages = reading.resident - reading.shared;
	if (attached)
		size->highest_pages = read_high_water_pages(size);
}

void resident_size_deinit(struct resident_size *size)
{
	cleanup_close(&size->statm_fd);
	size->statm_fd = -1;
}

void resident_size_begin_part(struct resident_size *size)
{
	size->pages = 0;
	size->at_split = (struct resident_state){ 0 };
}

/* A peak between two readings shows only in the kernel's mark. */
static void record_high_water(struct resident_size *size, struct ledger *ledger)
{
	uint64_t pages = read_high_water_pages(size);
	if (pages > size->highest_pages) {
		chunk_builder_add(
			&ledger->chunks, TAG_RESIDENT,
			NUMBERS(pages, MAX(size->highest_checked_ms, ledger->file_start_ms) - ledger->file_start_ms));
		size->highest_pages = pages;
	}
	size->highest_checked_ms = ledger->now_ms;
}

/* In bytes, from a sample of the live blocks. All sums include the blocks' overhead. */
struct block_estimate {
	double overhead;
	double small; /* Without those that have mappings of their own. */
	double large_in_arenas;
	/* These are only for a process with two allocators. */
	double small_in_arenas, small_elsewhere;
	bool has_built_in_block;
};

/* glibc puts a word before each block, and rounds up to 16 bytes and to at least 32. The other allocators' size
 * classes are up to a quarter apart. */
static double overhead_of(double size, bool other_allocator, bool may_be_mapped)
{
	double in_glibc = (double)MAX(ALIGN_UP((uint64_t)size + 8, 16), 32) - size;
	return other_allocator ? MAX(size / 4, 16) : may_be_mapped ? getpagesize() : in_glibc;
}

static bool lies_in(const struct regions *regions, enum region region, uint64_t address)
{
	return ranges_contain(&regions->of[region], address);
}

/* A block's region is looked up only where that can matter. */
static void add_block(struct block_estimate *sum, const struct regions *regions, bool has_two, uint64_t address,
		      struct info_estimate info)
{
	double calls = (double)MAX(info.weight, FILE_WEIGHT_UNIT) / FILE_WEIGHT_UNIT, size = (double)info.bytes / calls;
	bool is_large = size >= LARGE_BLOCK_BYTES;
	bool is_mapped =
		(address & (getpagesize() - 1)) == MAPPED_BLOCK_OFFSET && lies_in(regions, REGION_UNNAMED, address);
	double overhead = calls * overhead_of(size, regions->has_other_allocator, is_large || is_mapped);
	double bytes = (double)info.bytes + overhead;
	sum->overhead += overhead;
	if (is_mapped || regions->has_other_allocator)
		return;
	sum->small += is_large ? 0 : bytes;
	if ((is_large || has_two) && lies_in(regions, REGION_ARENAS, address)) {
		*(is_large ? &sum->large_in_arenas : &sum->small_in_arenas) += bytes;
	} else if (has_two && lies_in(regions, REGION_UNNAMED, address)) {
		sum->has_built_in_block = true;
		sum->small_elsewhere += is_large ? 0 : bytes;
	}
}

static struct block_estimate estimate_blocks(const struct ledger *ledger, const struct regions *regions, bool has_two)
{
	const struct block_table *blocks = &ledger->blocks;
	struct block_estimate sum = { 0 };
	const struct block *block;
	size_t step = blocks->mask * BUCKET_BLOCKS / SAMPLED_BLOCKS | 1, seen = 0;
	for (size_t position = 0; (block = block_table_sample(blocks, &position, step)); seen++)
		add_block(&sum, regions, has_two, block_address(block),
			  info_table_estimate(&ledger->infos, block->info));
	double scale = seen ? (double)blocks->count / (double)seen : 0;
	sum.overhead *= scale;
	sum.small *= scale;
	sum.large_in_arenas *= scale;
	sum.small_in_arenas *= scale;
	sum.small_elsewhere *= scale;
	return sum;
}

static void add_own_mapping(void *ranges, uint64_t start, uint64_t end)
{
	ranges_add(ranges, start, end);
}

static bool find_regions(struct regions *regions, pid_t tid, const struct ledger *ledger)
{
	AUTO(process_maps_deinit) struct process_maps maps = { 0 };
	AUTO(ranges_deinit) struct ranges own_mappings = { 0 };
	struct error ended;
	if (!process_maps_read(&maps, tid, &ended) || !maps.mappings.count)
		return false;
	mapping_table_visit(&ledger->mappings, add_own_mapping, &own_mappings);
	ranges_settle(&own_mappings);
	regions_find(regions, tid, &maps, &own_mappings);
	ranges_settle(&regions->of[REGION_ARENAS]);
	ranges_settle(&regions->of[REGION_UNNAMED]);
	return true;
}

/* Pages that a process shares with its own children stay in their regions. So no more count as inherited than it had
 * at its start. */
static uint64_t set_inherited_apart(const struct resident_size *size, const struct page_count counts[REGION_COUNT],
				    uint64_t pages[REGION_COUNT])
{
	uint64_t shared = 0, inherited = 0;
	for (enum region region = 0; region < REGION_COUNT; region++)
		shared += counts[region].shared;
	double share =
		shared && process_is_plain_fork(size->pid) ? MIN((double)size->older_pages / (double)shared, 1) : 0;
	for (enum region region = 0; region < REGION_COUNT; region++) {
		uint64_t part = (uint64_t)((double)counts[region].shared * share);
		pages[region] = counts[region].exclusive + counts[region].shared - part;
		inherited += part;
	}
	return inherited;
}

struct heap_use {
	uint64_t pages, needed_pages;
	bool is_glibcs; /* Of two allocators, glibc's wastes more. Only then may a report have advice for it. */
};

/* `arenas` and `unnamed` are the resident pages of those regions. */
static struct heap_use measure_heap(struct resident_size *size, const struct ledger *ledger,
				    const struct regions *regions, uint64_t arenas, uint64_t unnamed)
{
	bool has_two = size->built_in == ALLOCATOR_BESIDE_MALLOC && !regions->has_other_allocator;
	struct block_estimate blocks = estimate_blocks(ledger, regions, has_two);
	uint64_t page_bytes = getpagesize(), needed = ledger->live_bytes + (uint64_t)blocks.overhead;
	if (regions->has_other_allocator)
		return (struct heap_use){ arenas + unnamed, needed / page_bytes, false };
	/* One large block in the sample can stand for far more than the arenas hold. */
	double arena_bytes = (double)(arenas * page_bytes);
	double unmapped = MAX(MIN(blocks.small + blocks.large_in_arenas, arena_bytes), blocks.small);
	/* Outside its arenas glibc has only live blocks. They may be too few for the sample, so they are the rest. */
	uint64_t mapped_pages = (needed - MIN((uint64_t)unmapped, needed)) / page_bytes;
	size->uses_both_allocators |= blocks.small_elsewhere >= SMALLEST_SPLIT_BYTES;
	size->may_use_built_in |= blocks.has_built_in_block;
	/* Blocks that are large, or older than the recording, give no such sign. Then only the sizes can tell. */
	bool has_too_much = has_two && unnamed > mapped_pages + arenas + SMALLEST_SPLIT_BYTES / page_bytes &&
			    (size->may_use_built_in || process_is_plain_fork(size->pid));
	if (!size->uses_both_allocators && !has_too_much)
		return (struct heap_use){ arenas + MIN(unnamed, mapped_pages), needed / page_bytes, true };
	int64_t unused = (int64_t)((arenas + unnamed) * page_bytes - needed);
	int64_t unused_in_arenas = (int64_t)(arena_bytes - blocks.small_in_arenas - blocks.large_in_arenas);
	return (struct heap_use){ arenas + unnamed, needed / page_bytes, 2 * unused_in_arenas >= unused };
}

/* Lowers `*profiler_pages` to what can be resident of them. */
static bool record_split(struct resident_size *size, struct ledger *ledger, uint64_t private_pages,
			 uint64_t *profiler_pages)
{
	AUTO(regions_deinit) struct regions regions = { 0 };
	AUTO_CLOSE int pagemap_fd = open(proc_path(size->tid, "pagemap").text, O_RDONLY | O_CLOEXEC);
	struct page_count counts[REGION_COUNT];
	if (pagemap_fd < 0 || !find_regions(&regions, size->tid, ledger) ||
	    !page_count_regions(pagemap_fd, &regions, private_pages, counts))
		return false;
	uint64_t pages[REGION_COUNT], inherited = set_inherited_apart(size, counts, pages);
	*profiler_pages = MIN(*profiler_pages, pages[REGION_UNNAMED]);
	regions.has_other_allocator |= size->built_in == ALLOCATOR_AS_MALLOC;
	struct heap_use heap =
		measure_heap(size, ledger, &regions, pages[REGION_ARENAS], pages[REGION_UNNAMED] - *profiler_pages);
	chunk_builder_add(
		&ledger->chunks, TAG_RESIDENT_SPLIT,
		NUMBERS(heap.pages, pages[REGION_MAPPINGS], pages[REGION_STATIC], pages[REGION_STACKS], inherited));
	chunk_builder_add(&ledger->chunks, TAG_HEAP_USE,
			  NUMBERS(heap.is_glibcs ? pages[REGION_ARENAS] : 0, heap.needed_pages,
				  size->older_pages - MIN(inherited, size->older_pages)));
	return true;
}

static bool differs(uint64_t now, uint64_t before, uint64_t whole)
{
	return MAX(now, before) - MIN(now, before) > whole / NOTABLE_CHANGE;
}

static bool has_changed(const struct resident_state *now, const struct resident_state *before)
{
	return differs(now->private_pages, before->private_pages, now->private_pages) ||
	       differs(now->live_bytes, before->live_bytes, now->private_pages * getpagesize());
}

/* When the collector will have paid for all the splits so far. */
static _Atomic uint64_t paid_off_ns;

static bool split_is_due(const struct resident_size *size, const struct resident_state *now,
			 enum resident_occasion occasion)
{
	const struct resident_state *last = &size->at_split;
	if (MAX(now->private_pages, last->private_pages) * getpagesize() < SMALLEST_SPLIT_BYTES ||
	    paid_off_ns > monotonic_ns() + COLLECTOR_CREDIT_NS)
		return false;
	if (size->is_child && now->ms < SHORTEST_PAUSE_MS &&
	    now->private_pages < size->older_pages + SMALLEST_BRIEF_GAIN_BYTES / getpagesize())
		return false;
	if (has_changed(now, last)) {
		/* Where the sizes come to rest tells more than a moment on the way, and may borrow time. */
		uint64_t credit_ms = now->ms - size->at_change.ms >= SHORTEST_PAUSE_MS ? PROCESS_CREDIT_MS : 0;
		return occasion == RESIDENT_AT_END || now->ms + credit_ms >= size->next_split_ms;
	}
	bool idle = now->private_pages == last->private_pages && now->live_bytes == last->live_bytes;
	uint64_t pause_ms = occasion == RESIDENT_AT_END ? SHORTEST_PAUSE_MS : idle ? IDLE_PAUSE_MS : BUSY_PAUSE_MS;
	return now->ms - last->ms >= pause_ms && now->ms >= size->next_split_ms;
}

static void charge_split(struct resident_size *size, uint64_t now_ms, uint64_t cost_ns, uint64_t wasted_ns)
{
	size->next_split_ms = MAX(size->next_split_ms, now_ms) +
			      MAX(MAX(cost_ns, wasted_ns) * PROCESS_TIME_SHARE / 1000000, SHORTEST_PAUSE_MS);
	uint64_t seen_ns = paid_off_ns, now_ns = monotonic_ns();
	while (!atomic_compare_exchange_weak(&paid_off_ns, &seen_ns,
					     MAX(seen_ns, now_ns) + cost_ns * COLLECTOR_TIME_SHARE))
		;
}

void resident_size_record(struct resident_size *size, const struct merge *merge, enum resident_occasion occasion)
{
	struct ledger *ledger = merge->ledger;
	struct reading reading;
	if (!take_reading(size, &reading))
		return;
	bool changed = reading.resident != size->pages;
	size->pages = reading.resident;
	size->highest_pages = MAX(size->highest_pages, reading.resident);
	if (changed || occasion != RESIDENT_AT_TICK)
		record_high_water(size, ledger);
	chunk_builder_add(&ledger->chunks, TAG_RESIDENT, NUMBERS(reading.resident));

	uint64_t private_pages = reading.resident - reading.shared;
	uint64_t profiler_pages = MIN(merge->file->header->private_bytes / getpagesize(), private_pages);
	struct resident_state now = { ledger->now_ms, private_pages, ledger->live_bytes };
	if (has_changed(&now, &size->at_change))
		size->at_change = now;
	if (split_is_due(size, &now, occasion)) {
		size->at_split = now;
		uint64_t used_ns = thread_time_ns(), start_ns = monotonic_ns();
		bool is_split = record_split(size, ledger, private_pages, &profiler_pages);
		changed |= is_split;
		/* One that was given up has held up draining, though it took little of the processor. */
		charge_split(size, now.ms, thread_time_ns() - used_ns, is_split ? 0 : monotonic_ns() - start_ns);
	}
	if (!changed)
		return;
	/* The report sets apart the pages of files, and those that heaptrack itself has added to the process. */
	uint64_t lanes = MIN(reading.shared, shared_file_resident_bytes(merge->file) / getpagesize());
	chunk_builder_add(&ledger->chunks, TAG_RESIDENT_PARTS, NUMBERS(reading.shared - lanes, lanes + profiler_pages));
}
