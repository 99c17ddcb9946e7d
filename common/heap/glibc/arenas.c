#include "common/heap/glibc/arenas.h"

#include <stdlib.h>

#include "common/base/cleanup.h"
#include "common/base/macros.h"

enum {
	ARENA_LIMIT = 1 << 16,
	HEAP_LIMIT = 1 << 20,
	STRINGS_LIMIT_BYTES = 1 << 22,
	ARENA_NONCONTIGUOUS = 2,
	/* struct heap_info, at the start of each heap of the other arenas */
	HEAP_PREVIOUS = 8,
	HEAP_BYTES = 16,
	HEAP_HEADER_LIMIT_BYTES = 128,
	/* In struct malloc_par, counted back from `sbrk_base`. */
	PARAMETERS_MMAPPED_BYTES = 16,
	PARAMETERS_MOST_MMAPPED_BYTES = 8,
};

void glibc_heap_damaged(struct glibc_heap *heap, const char *what, uint64_t address)
{
	if (heap->state != HEAP_DAMAGED)
		error_set(&heap->problem, "the heap is damaged: %s at 0x%lx", what, address);
	heap->state = HEAP_DAMAGED;
}

void glibc_arenas_deinit(struct glibc_arenas *arenas)
{
	free(arenas->addresses.items);
	free(arenas->spans.items);
	*arenas = (struct glibc_arenas){ 0 };
}

static const struct malloc_layout layouts[] = {
	{ .top_offset = 96, .has_fastbins = true },                                  /* 2.27 to 2.42 */
	{ .top_offset = 8, .mmapped_trailer_bytes = 16, .mmapped_offset_flags = 1 }, /* 2.43 */
};

/* An empty bin points to itself, which no other data does at these very offsets. */
static bool looks_like_arena(struct address_space *space, uint64_t top_field)
{
	if (space_word(space, top_field + ARENA_SYSTEM_BYTES) > space_word(space, top_field + ARENA_MOST_SYSTEM_BYTES))
		return false;
	size_t empty_bins = 0;
	for (uint64_t bin = 0; bin < ARENA_BIN_COUNT; bin++) {
		uint64_t links = top_field + ARENA_BINS + bin * 16, next = space_word(space, links);
		if (!next || !space_word(space, links + 8))
			return false;
		empty_bins += next == links - CHUNK_HEADER_BYTES;
	}
	return empty_bins > 0;
}

/* Until malloc is first called, the main arena has only a link to itself and a count of one thread. */
static bool looks_like_unused_arena(struct address_space *space, uint64_t arena, uint64_t top_field)
{
	for (uint64_t offset = ARENA_END; offset > 0;) {
		offset -= sizeof offset;
		if (space_word(space, top_field + offset) !=
		    (offset == ARENA_NEXT ? arena : offset == ARENA_ATTACHED_THREADS))
			return false;
	}
	return true;
}

static bool follow_ring(struct glibc_arenas *arenas, struct address_space *space, uint64_t main_arena)
{
	uint64_t top_offset = arenas->layout.top_offset;
	arenas->addresses.count = 0;
	for (uint64_t arena = main_arena;
	     arenas->addresses.count < ARENA_LIMIT && looks_like_arena(space, arena + top_offset);) {
		*ARRAY_APPEND(&arenas->addresses) = arena;
		arena = space_word(space, arena + top_offset + ARENA_NEXT);
		if (arena == main_arena)
			return true;
	}
	arenas->addresses.count = 0;
	return false;
}

/* Sets the heap's state to what the main arena shows, and leaves it if there is none. */
static void find_ring(struct glibc_arenas *arenas, struct address_space *space, struct range data,
		      struct glibc_heap *heap)
{
	for (uint64_t arena = data.start; arena + ARENA_END <= data.end && !heap->state; arena += sizeof(uint64_t)) {
		/* The main arena starts out with a link to itself, so it is never in zero-filled data. */
		const struct mapping *mapping = process_maps_find(&space->maps, arena);
		if (!mapping || mapping_is_anonymous(mapping))
			return;
		for (size_t i = 0; i < ARRAY_LENGTH(layouts) && !heap->state; i++) {
			arenas->layout = layouts[i];
			if (follow_ring(arenas, space, arena))
				heap->state = HEAP_SOUND;
			else if (looks_like_unused_arena(space, arena, arena + layouts[i].top_offset))
				heap->state = HEAP_UNUSED;
		}
	}
}

/* Where the chunks that start here end, at the top chunk or a pair of fenceposts; 0 if they do neither. */
static uint64_t end_of_run(struct address_space *space, uint64_t chunk, uint64_t top)
{
	if ((space_word(space, chunk + CHUNK_SIZE_FIELD) & CHUNK_FLAGS) != CHUNK_PREVIOUS_IN_USE)
		return 0;
	for (uint64_t first = chunk;;) {
		uint64_t bytes = chunk_bytes(space, chunk);
		if (chunk == top)
			return chunk + bytes;
		if (bytes == CHUNK_HEADER_BYTES && chunk != first) {
			uint64_t end = chunk;
			while (end < chunk + 3 * CHUNK_HEADER_BYTES && chunk_bytes(space, end) == CHUNK_HEADER_BYTES)
				end += CHUNK_HEADER_BYTES;
			return end >= chunk + 2 * CHUNK_HEADER_BYTES && end % MACHINE_PAGE_BYTES == 0 ? end : 0;
		}
		if (bytes < CHUNK_SMALLEST_BYTES || bytes % CHUNK_ALIGNMENT || chunk + bytes < chunk)
			return 0;
		chunk += bytes;
	}
}

static void add_span(struct glibc_arenas *arenas, uint64_t start, uint64_t end, uint64_t first_chunk, uint64_t top)
{
	*ARRAY_APPEND(&arenas->spans) = (struct heap_span){ { start, end }, first_chunk, top };
}

/* The program's own calls of sbrk leave gaps, each after a pair of fenceposts. */
static void add_break_spans(struct glibc_arenas *arenas, struct address_space *space, struct range all, uint64_t top)
{
	uint64_t start = ALIGN_UP(all.start, CHUNK_ALIGNMENT), end = end_of_run(space, start, top);
	if (!end)
		end = all.end; /* The walk will say what is wrong. */
	for (;;) {
		add_span(arenas, start, end, start, top);
		if (end >= all.end)
			return;
		for (start = end; start < top && !(end = end_of_run(space, start, top));)
			start += CHUNK_ALIGNMENT;
		if (start >= top)
			start = top, end = all.end;
	}
}

static uint64_t heap_holding(struct address_space *space, uint64_t arena, uint64_t address)
{
	/* Heaps are aligned to their largest size, which depends on the page size that they were made for. */
	static const unsigned alignment_bits[] = { 26, 23, 32 };
	for (size_t i = 0; i < ARRAY_LENGTH(alignment_bits); i++) {
		uint64_t heap = address >> alignment_bits[i] << alignment_bits[i];
		if (space_word(space, heap) == arena && address - heap < space_word(space, heap + HEAP_BYTES))
			return heap;
	}
	return 0;
}

static bool add_arena_spans(struct glibc_arenas *arenas, struct address_space *space, uint64_t arena,
			    struct glibc_heap *result)
{
	uint64_t top = space_word(space, arena + arenas->layout.top_offset),
		 first_heap = heap_holding(space, arena, arena);
	if (!first_heap || arena - first_heap > HEAP_HEADER_LIMIT_BYTES)
		return false;
	for (uint64_t heap = heap_holding(space, arena, top); arenas->spans.count < HEAP_LIMIT;
	     heap = space_word(space, heap + HEAP_PREVIOUS)) {
		uint64_t end = heap + space_word(space, heap + HEAP_BYTES);
		const struct mapping *last = process_maps_find(&space->maps, end - 1);
		if (space_word(space, heap) != arena || end <= heap || !last)
			return false;
		uint64_t header_end = heap == first_heap ? arena + arenas->layout.top_offset + ARENA_END
							 : heap + (arena - first_heap);
		add_span(arenas, heap, end, ALIGN_UP(header_end, CHUNK_ALIGNMENT), top);
		/* A heap that has shrunk keeps its pages mapped. The field after its size says how many. */
		uint64_t mapped_end = heap + space_word(space, heap + HEAP_BYTES + sizeof(uint64_t));
		ranges_add(&result->memory, heap, MIN(mapped_end, last->end));
		if (heap == first_heap)
			return true;
	}
	return false;
}

/* Where the mmapped chunk that starts at this page ends; 0 if none starts here. */
static uint64_t end_of_mmapped_chunk(const struct malloc_layout *layout, struct address_space *space, uint64_t page)
{
	uint64_t end =
		page + space_word(space, page + CHUNK_SIZE_FIELD) - CHUNK_MMAPPED + layout->mmapped_trailer_bytes;
	if (end % MACHINE_PAGE_BYTES || end <= page || (space_word(space, page) & ~layout->mmapped_offset_flags))
		return 0;
	/* The program may have changed the protection of a part, which splits the mapping. */
	for (uint64_t address = page; address < end;) {
		const struct mapping *mapping = process_maps_find(&space->maps, address);
		if (!mapping || !mapping_is_anonymous(mapping))
			return 0;
		address = mapping->end;
	}
	return end;
}

/* Nothing lists the mmapped chunks, nor the pieces of a main arena that could not use brk. Both start at a page.
 * Returns where the search goes on. */
static uint64_t try_page(struct glibc_arenas *arenas, struct address_space *space, uint64_t page,
			 uint64_t scattered_top)
{
	if (!(space_page_state(space, page) & PAGE_WRITTEN))
		return space_next_page(space, page);
	uint64_t end = end_of_mmapped_chunk(&arenas->layout, space, page);
	if (end) {
		add_span(arenas, page, end, page, 0);
		return end;
	}
	end = scattered_top && !space_word(space, page) ? end_of_run(space, page, scattered_top) : 0;
	if (end <= page)
		return page + MACHINE_PAGE_BYTES;
	add_span(arenas, page, end, page, scattered_top);
	return ALIGN_UP(end, MACHINE_PAGE_BYTES);
}

static void search_anonymous_memory(struct glibc_arenas *arenas, struct address_space *space,
				    const struct ranges *known, uint64_t scattered_top)
{
	uint64_t page = 0;
	for (size_t i = 0; i < space->maps.mappings.count; i++) {
		const struct mapping *mapping = &space->maps.mappings.items[i];
		if (!mapping_is_anonymous(mapping) || !(mapping->anonymous_bytes + mapping->swapped_bytes))
			continue;
		struct range rest = { mapping->start, mapping->end }, part;
		while (ranges_next_outside(known, &rest, &part))
			for (page = MAX(page, ALIGN_UP(part.start, MACHINE_PAGE_BYTES)); page < part.end;)
				page = try_page(arenas, space, page, scattered_top);
	}
}

/* glibc's own count of mmapped bytes stands just before its note of where the heap starts. */
static void check_mmapped_total(const struct glibc_arenas *arenas, struct address_space *space, uint64_t break_start,
				struct glibc_heap *heap)
{
	uint64_t found = 0;
	for (size_t i = 0; i < arenas->spans.count; i++)
		if (!arenas->spans.items[i].top)
			found += arenas->spans.items[i].range.end - arenas->spans.items[i].range.start;
	const struct space_module *libc = space_libc(space);
	for (uint64_t field = libc->data.start; module_is_libc(libc) && field < libc->data.end; field += 8) {
		if (space_word(space, field) != break_start)
			continue;
		uint64_t counted = space_word(space, field - PARAMETERS_MMAPPED_BYTES);
		if (counted % MACHINE_PAGE_BYTES || counted > space_word(space, field - PARAMETERS_MOST_MMAPPED_BYTES))
			continue;
		heap->unfound_mmapped_bytes = (int64_t)(counted - found);
		return;
	}
}

static void find_spans(struct glibc_arenas *arenas, struct address_space *space, struct glibc_heap *heap)
{
	uint64_t main_arena = arenas->addresses.items[0], top_field = main_arena + arenas->layout.top_offset;
	uint64_t top = space_word(space, top_field), system_bytes = space_word(space, top_field + ARENA_SYSTEM_BYTES);
	/* Since 2.42 the main arena stays empty for as long as all blocks are mmapped. */
	bool scattered = system_bytes && space_word(space, main_arena) >> 32 & ARENA_NONCONTIGUOUS;
	bool uses_break = system_bytes && !scattered;
	struct range in_break = { .end = top + chunk_bytes(space, top) };
	in_break.start = in_break.end - system_bytes;
	if (uses_break && (in_break.start > top || in_break.end <= top || in_break.end % MACHINE_PAGE_BYTES ||
			   !space_words(space, in_break.start) || !process_maps_find(&space->maps, in_break.end - 1))) {
		glibc_heap_damaged(heap, "the top chunk has an impossible size", top);
	} else if (uses_break) {
		add_break_spans(arenas, space, in_break, top);
	}
	for (size_t i = 1; i < arenas->addresses.count; i++)
		if (!add_arena_spans(arenas, space, arenas->addresses.items[i], heap))
			glibc_heap_damaged(heap, "an arena's list of heaps is broken", arenas->addresses.items[i]);
	for (size_t i = 0; i < arenas->spans.count; i++)
		ranges_add(&heap->memory, arenas->spans.items[i].range.start, arenas->spans.items[i].range.end);
	ranges_settle(&heap->memory);
	size_t first_searched = arenas->spans.count;
	search_anonymous_memory(arenas, space, &heap->memory, scattered ? top : 0);
	for (size_t i = first_searched; i < arenas->spans.count; i++)
		ranges_add(&heap->memory, arenas->spans.items[i].range.start, arenas->spans.items[i].range.end);
	if (uses_break)
		check_mmapped_total(arenas, space, in_break.start, heap);
	ARRAY_SORT(&arenas->spans, compare_range_starts);
}

/* libc names each version that added a symbol, and nearly every version has. */
static unsigned newer_minor_version(struct address_space *space, const struct space_module *libc)
{
	const struct elf_image elf = libc->image;
	if (elf.strings_bytes > STRINGS_LIMIT_BYTES)
		return 0;
	AUTO_FREE char *strings = must_calloc(elf.strings_bytes + 1, 1);
	space_read(space, elf.strings, strings, elf.strings_bytes);
	unsigned newest = 0;
	for (const char *name = strings; name < strings + elf.strings_bytes; name += strlen(name) + 1)
		if (strncmp(name, "GLIBC_2.", strlen("GLIBC_2.")) == 0)
			newest = MAX(newest, (unsigned)atoi(name + strlen("GLIBC_2.")));
	return newest > NEWEST_KNOWN_MINOR_VERSION ? newest : 0;
}

void glibc_arenas_find(struct glibc_arenas *arenas, struct address_space *space, struct glibc_heap *heap)
{
	const struct space_module *libc = space_libc(space);
	if (libc)
		find_ring(arenas, space, libc->data, heap);
	if (!libc || heap->state != HEAP_SOUND)
		return;
	heap->newer_minor_version = newer_minor_version(space, libc);
	for (size_t i = 0; i < arenas->addresses.count; i++)
		heap->locked |= (uint32_t)space_word(space, arenas->addresses.items[i]) != 0;
	ranges_add(&heap->memory, arenas->addresses.items[0],
		   arenas->addresses.items[0] + arenas->layout.top_offset + ARENA_END);
	find_spans(arenas, space, heap);
	ranges_settle(&heap->memory);
	if (heap->state == HEAP_SOUND && !arenas->spans.count)
		heap->state = HEAP_UNUSED;
}
