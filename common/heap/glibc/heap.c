#include "common/heap/glibc/heap.h"

#include <stdlib.h>

#include "common/base/macros.h"

enum { TCACHE_SMALL_BINS = 64, TCACHE_LARGE_BINS = 12, STORAGE_OFFSET_LIMIT = 1 << 28, STORAGE_HEADER_BYTES = 16 };

struct walk {
	struct glibc_heap *heap;
	struct address_space *space;
};

/* A block that turns out not to be the program's is emptied, and dropped at the end. */
static struct range *find_block(const struct glibc_heap *heap, uint64_t address)
{
	size_t next = ARRAY_PARTITION_POINT(&heap->blocks, item->start < address);
	struct range *block = next < heap->blocks.count ? &heap->blocks.items[next] : NULL;
	return block && block->start == address && block->end > address ? block : NULL;
}

static void add_mmapped_block(struct walk *walk, const struct malloc_layout *layout, struct range chunk)
{
	/* An aligned block has a second header just before it, which says how far in it is. Before 2.43 there was room
	 * for a smallest chunk between the two. */
	uint64_t start = chunk.start + CHUNK_HEADER_BYTES, end = chunk.end - layout->mmapped_trailer_bytes;
	uint64_t earliest = start + (layout->mmapped_trailer_bytes ? 0 : CHUNK_SMALLEST_BYTES);
	for (uint64_t alignment = CHUNK_SMALLEST_BYTES; alignment < chunk.end - chunk.start; alignment *= 2) {
		uint64_t header = ALIGN_UP(earliest, alignment) - CHUNK_HEADER_BYTES;
		if (header < end && (space_page_state(walk->space, header) & PAGE_WRITTEN) &&
		    (space_word(walk->space, header) & ~layout->mmapped_offset_flags) == header - chunk.start &&
		    space_word(walk->space, header + CHUNK_SIZE_FIELD) == ((end - header) | CHUNK_MMAPPED)) {
			start = header + CHUNK_HEADER_BYTES;
			break;
		}
	}
	/* Like any block, it may use the first word of what follows its chunk. */
	*ARRAY_APPEND(&walk->heap->blocks) = (struct range){ start, MIN(end + CHUNK_SIZE_FIELD, chunk.end) };
	walk->heap->figures[HEAP_MMAPPED_BLOCKS]++;
}

static void walk_chunks(struct walk *walk, const struct heap_span *span)
{
	struct glibc_heap *heap = walk->heap;
	for (uint64_t chunk = span->first_chunk;;) {
		uint64_t bytes = chunk_bytes(walk->space, chunk), room = span->range.end - chunk;
		if (chunk == span->top && bytes == room) {
			heap->figures[HEAP_FREE_BYTES] += bytes;
			return;
		}
		if (bytes <= CHUNK_HEADER_BYTES && room <= 3 * CHUNK_HEADER_BYTES)
			return; /* Fenceposts. */
		if (bytes < CHUNK_SMALLEST_BYTES || bytes % CHUNK_ALIGNMENT || bytes >= room) {
			glibc_heap_damaged(heap,
					   "a chunk has an impossible size, as after an overflow of the block before,",
					   chunk);
			return;
		}
		uint64_t next = chunk + bytes;
		if (space_word(walk->space, next + CHUNK_SIZE_FIELD) & CHUNK_PREVIOUS_IN_USE) {
			*ARRAY_APPEND(&heap->blocks) =
				(struct range){ chunk + CHUNK_HEADER_BYTES, next + CHUNK_SIZE_FIELD };
		} else if (space_word(walk->space, next) == bytes) {
			heap->figures[HEAP_FREE_BYTES] += bytes;
		} else {
			glibc_heap_damaged(
				heap, "a chunk's header is overwritten, as by an overflow of the block before,", next);
			return;
		}
		chunk = next;
	}
}

/* Since 2.32 the links of these lists are scrambled with their own address. `offset` leads from a link to a block. */
static uint64_t next_cached(struct walk *walk, uint64_t block, uint64_t offset)
{
	uint64_t stored = space_word(walk->space, block), unscrambled = stored ^ block >> 12;
	if (!stored || !unscrambled)
		return 0;
	return (find_block(walk->heap, unscrambled + offset) ? unscrambled : stored) + offset;
}

static bool fits_bin(const struct range *block, size_t bin)
{
	uint64_t bytes = block ? block->end - block->start + CHUNK_SIZE_FIELD : 0;
	if (bin >= TCACHE_SMALL_BINS)
		return bytes >= CHUNK_SMALLEST_BYTES + TCACHE_SMALL_BINS * CHUNK_ALIGNMENT;
	return bytes == CHUNK_SMALLEST_BYTES + bin * CHUNK_ALIGNMENT;
}

/* Chunks in fastbins and tcaches are free, though their neighbours' headers say otherwise. */
static void drop_cached_list(struct walk *walk, uint64_t address, size_t bin, uint64_t offset)
{
	while (address) {
		struct range *block = find_block(walk->heap, address);
		if (!fits_bin(block, bin)) {
			glibc_heap_damaged(
				walk->heap,
				"a list of free chunks is broken, as by a double free or a write after free,", address);
			return;
		}
		uint64_t bytes = block->end - block->start + CHUNK_SIZE_FIELD;
		walk->heap->figures[HEAP_FREE_BYTES] += bytes;
		walk->heap->figures[HEAP_CACHED_BYTES] += bytes;
		block->end = block->start;
		address = next_cached(walk, address, offset);
	}
}

static void drop_fastbins(struct walk *walk, uint64_t arena)
{
	for (size_t bin = 0; bin < ARENA_FASTBIN_COUNT; bin++) {
		uint64_t chunk = space_word(walk->space, arena + ARENA_FASTBINS + bin * sizeof chunk);
		drop_cached_list(walk, chunk ? chunk + CHUNK_HEADER_BYTES : 0, bin, CHUNK_HEADER_BYTES);
	}
}

/* A tcache is a block with a count for each bin, and then the head of each bin's list. */
static const struct tcache_layout {
	uint64_t bin_count, count_bytes;
} tcache_layouts[] = {
	{ TCACHE_SMALL_BINS, 1 }, /* Before 2.30 */
	{ TCACHE_SMALL_BINS, 2 }, /* Before 2.42 */
	{ TCACHE_SMALL_BINS + TCACHE_LARGE_BINS, 2 },
};

static bool drop_if_tcache(struct walk *walk, uint64_t address, struct tcache_layout layout)
{
	struct range *block = find_block(walk->heap, address);
	uint64_t lists = address + layout.bin_count * layout.count_bytes, end = lists + layout.bin_count * sizeof lists;
	/* malloc rounds up, and does not split off less than a smallest chunk. */
	if (!block || block->end - end > CHUNK_SMALLEST_BYTES)
		return false;
	for (size_t bin = 0; bin < layout.bin_count; bin++)
		if (space_word(walk->space, lists + bin * sizeof lists) % CHUNK_ALIGNMENT)
			return false;
	block->end = block->start;
	for (size_t bin = 0; bin < layout.bin_count; bin++)
		drop_cached_list(walk, space_word(walk->space, lists + bin * sizeof lists), bin, 0);
	return true;
}

static bool drop_if_any_tcache(struct walk *walk, uint64_t address)
{
	for (size_t i = 0; i < ARRAY_LENGTH(tcache_layouts); i++)
		if (drop_if_tcache(walk, address, tcache_layouts[i]))
			return true;
	return false;
}

/* The global offset table follows the dynamic section, in which small numbers could pass for its offsets. */
static uint64_t end_of_dynamic_section(struct address_space *space, const struct space_module *module)
{
	uint64_t entry = module->image.dynamic;
	while (range_contains(module->data, entry) && space_word(space, entry) != DT_NULL)
		entry += sizeof(Elf64_Dyn);
	return entry;
}

struct storage_offsets {
	ARRAY(uint64_t) list;
};

/* libc reaches its thread-local variables through offsets from the thread pointer, in its global offset table. */
static void find_offsets_below(struct address_space *space, const struct space_module *libc,
			       struct storage_offsets *offsets)
{
	const struct mapping *table = process_maps_find(&space->maps, libc->data.start);
	for (uint64_t entry = libc->data.start; module_is_libc(libc) && entry < table->end; entry += sizeof entry) {
		uint64_t distance = -space_word(space, entry);
		if (distance && distance < STORAGE_OFFSET_LIMIT && distance % sizeof entry == 0)
			*ARRAY_APPEND(&offsets->list) = -distance;
	}
	/* In a static program they are at the near end, after the program's own. */
	for (uint64_t distance = 8; !module_is_libc(libc) && distance <= libc->image.tls_bytes; distance += 8)
		*ARRAY_APPEND(&offsets->list) = -distance;
}

/* Here neighbouring variables share an entry, so the table tells only where libc's storage begins. The search starts at
 * its end, because a static program's own variables come first. */
static void find_offsets_above(struct address_space *space, const struct space_module *libc,
			       struct storage_offsets *offsets)
{
	const struct mapping *table = process_maps_find(&space->maps, libc->data.start);
	uint64_t first = module_is_libc(libc) ? STORAGE_OFFSET_LIMIT : STORAGE_HEADER_BYTES;
	for (uint64_t entry = MAX(end_of_dynamic_section(space, libc), libc->data.start);
	     module_is_libc(libc) && entry < table->end; entry += sizeof entry) {
		uint64_t offset = space_word(space, entry);
		if (offset >= STORAGE_HEADER_BYTES)
			first = MIN(first, ALIGN_DOWN(offset, sizeof entry));
	}
	/* The size includes room for alignment, which in a shared libc would reach into the next module's storage. */
	uint64_t bytes = libc->image.tls_bytes - (module_is_libc(libc) ? MIN(libc->image.tls_bytes, 16U) : 0);
	for (uint64_t end = ALIGN_DOWN(bytes, 8); end > 0; end -= 8)
		*ARRAY_APPEND(&offsets->list) = first + end - 8;
}

static void drop_tcaches(struct walk *walk, const struct thread_layouts *threads)
{
	struct storage_offsets offsets = { 0 };
	if (walk->space->processor->has_storage_above_thread_pointer)
		find_offsets_above(walk->space, space_libc(walk->space), &offsets);
	else
		find_offsets_below(walk->space, space_libc(walk->space), &offsets);
	for (size_t i = 0; i < threads->list.count; i++) {
		uint64_t pointer = threads->list.items[i].thread_pointer;
		for (size_t k = 0; pointer && k < offsets.list.count; k++)
			if (drop_if_any_tcache(walk, space_word(walk->space, pointer + offsets.list.items[k])))
				break;
	}
	free(offsets.list.items);
}

static void sum_up(struct walk *walk, const struct glibc_arenas *arenas)
{
	struct glibc_heap *heap = walk->heap;
	size_t kept = 0;
	for (size_t i = 0; i < heap->blocks.count; i++) {
		struct range block = heap->blocks.items[i];
		heap->figures[HEAP_USED_BYTES] += block.end - block.start;
		if (block.end > block.start)
			heap->blocks.items[kept++] = block;
	}
	heap->blocks.count = kept;
	heap->figures[HEAP_ARENAS] = arenas->addresses.count;
	for (size_t i = 0; i < arenas->spans.count; i++) {
		struct range span = arenas->spans.items[i].range;
		heap->figures[HEAP_TOTAL_BYTES] += span.end - span.start;
		for (uint64_t page = ALIGN_DOWN(span.start, MACHINE_PAGE_BYTES); page < span.end;
		     page = space_next_page(walk->space, page))
			if (space_page_state(walk->space, page) & PAGE_RESIDENT)
				heap->figures[HEAP_RESIDENT_BYTES] +=
					MIN(page + MACHINE_PAGE_BYTES, span.end) - MAX(page, span.start);
	}
	for (size_t i = 0; i < walk->space->maps.mappings.count; i++)
		heap->figures[HEAP_PROCESS_RESIDENT_BYTES] += walk->space->maps.mappings.items[i].resident_bytes;
}

void glibc_heap_walk(struct glibc_heap *heap, struct address_space *space, const struct thread_layouts *threads)
{
	struct walk walk = { heap, space };
	struct glibc_arenas arenas = { 0 };
	glibc_arenas_find(&arenas, space, heap);
	uint64_t covered = 0;
	for (size_t i = 0; i < arenas.spans.count && heap->state == HEAP_SOUND; i++) {
		const struct heap_span *span = &arenas.spans.items[i];
		if (span->range.start < covered || span->first_chunk >= span->range.end)
			glibc_heap_damaged(heap, "two parts of it overlap", span->range.start);
		else if (span->top)
			walk_chunks(&walk, span);
		else
			add_mmapped_block(&walk, &arenas.layout, span->range);
		covered = span->range.end;
	}
	if (heap->state == HEAP_SOUND) {
		for (size_t i = 0; arenas.layout.has_fastbins && i < arenas.addresses.count; i++)
			drop_fastbins(&walk, arenas.addresses.items[i]);
		drop_tcaches(&walk, threads);
		sum_up(&walk, &arenas);
	}
	glibc_arenas_deinit(&arenas);
}

void glibc_heap_note_version(const struct glibc_heap *heap, struct graph *graph)
{
	if (heap->newer_minor_version)
		graph_note(graph, true,
			   "The process has glibc 2.%u or later, and heaptrack knows the heap only up to 2.%d: free "
			   "memory may pass for blocks, and hide lost ones.",
			   heap->newer_minor_version, NEWEST_KNOWN_MINOR_VERSION);
}

void glibc_heap_deinit(struct glibc_heap *heap)
{
	free(heap->blocks.items);
	ranges_deinit(&heap->memory);
	*heap = (struct glibc_heap){ 0 };
}
