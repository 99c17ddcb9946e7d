/* musl's allocator keeps blocks in groups of up to 32 slots of one size. A group is a mapping, a slot of another group,
 * or spare room in a module. Its record lies apart, in a list of areas, and has a bit for each slot that is free. */
#include "common/heap/musl/heap.h"

#include <stdlib.h>

enum { UNIT_BYTES = 16, AREA_BYTES = 4096, MAX_AREAS = 1 << 22, MAX_DATA_BYTES = 1 << 20, STATE_WORDS = 12 };

struct group_record {
	uint64_t previous, next, group;
	uint32_t available, freed;
	uint64_t last_slot : 5, is_freeable : 1, size_class : 6, mapped_pages : 52;
};

struct area {
	uint64_t secret, next, record_count;
	struct group_record records[(AREA_BYTES - 3 * sizeof(uint64_t)) / sizeof(struct group_record)];
};

const struct space_module *musl_find_module(struct address_space *space)
{
	const struct space_module *libc = space_libc(space);
	struct elf_memory memory = space_memory(space);
	return libc && elf_image_find_symbol(&memory, &libc->image, MUSL_IDENTIFYING_SYMBOL, &(Elf64_Sym){ 0 }) ? libc
														: NULL;
}

static struct thread_layout describe_thread(struct address_space *space, const struct thread_state *state,
					    uint64_t storage_bytes, struct range first_stack)
{
	enum { KEYS_BYTES = 128 * sizeof(uint64_t) };
	struct thread_layout layout = { .state = state };
	struct elf_memory memory = space_memory(space);
	uint64_t words[MUSL_DESCRIPTOR_WORDS];
	const struct mapping *mapping;
	if (musl_read_descriptor(&memory, state->thread_pointer, words) &&
	    (mapping = process_maps_find(&space->maps, words[0]))) {
		bool is_above = space->processor->has_storage_above_thread_pointer;
		uint64_t start = words[0] - (is_above ? 0 : storage_bytes);
		uint64_t end = words[0] + MUSL_DESCRIPTOR_MAX_BYTES + (is_above ? storage_bytes : 0);
		/* The values of pthread_setspecific come last. The first thread has them among musl's variables. */
		if (musl_find_stack(words, &layout.stack.start, &layout.stack.end)) {
			start = layout.stack.end;
			end += KEYS_BYTES;
		}
		layout.descriptor = words[0];
		layout.thread_pointer = state->thread_pointer;
		layout.live_storage = layout.storage =
			(struct range){ MAX(ALIGN_DOWN(start, sizeof start), mapping->start), MIN(end, mapping->end) };
	}
	if (!layout.stack.end && range_contains(first_stack, state->stack_pointer))
		layout.stack = first_stack;
	return layout;
}

void musl_threads_find(struct thread_layouts *layouts, struct address_space *space)
{
	uint64_t storage_bytes = 0;
	for (size_t i = 0; i < space->modules.count; i++)
		storage_bytes += space->modules.items[i].image.tls_bytes;
	struct range first_stack = process_maps_first_stack(&space->maps);
	for (size_t i = 0; i < space->threads.count; i++)
		*ARRAY_APPEND(&layouts->list) =
			describe_thread(space, &space->threads.items[i], storage_bytes, first_stack);
}

/* The allocator's variables begin with a secret, which each area repeats. The first area is named a few words on. */
static uint64_t find_first_area(struct address_space *space, const struct space_module *libc)
{
	uint64_t start = ALIGN_UP(libc->data.start, sizeof start), end = MIN(libc->data.end, start + MAX_DATA_BYTES);
	for (uint64_t field = start; field < end; field += sizeof field) {
		uint64_t area = space_word(space, field), secret = area % AREA_BYTES ? 0 : space_word(space, area);
		uint32_t record_count = secret ? space_word(space, area + offsetof(struct area, record_count)) : 0;
		if (record_count != ARRAY_LENGTH(((struct area *)NULL)->records))
			continue;
		for (uint64_t back = 1; back <= STATE_WORDS; back++)
			if (space_word(space, field - back * sizeof field) == secret)
				return area;
	}
	return 0;
}

static uint64_t slot_bytes(const struct group_record *record)
{
	static const uint16_t units[] = { 1,    2,    3,    4,    5,    6,    7,    8,    9,    10,   12,   15,
					  18,   20,   25,   31,   36,   42,   50,   63,   72,   84,   102,  127,
					  146,  170,  204,  255,  292,  340,  409,  511,  584,  682,  818,  1023,
					  1169, 1364, 1637, 2047, 2340, 2730, 3276, 4095, 4680, 5460, 6552, 8191 };
	if (record->mapped_pages && !record->last_slot)
		return (uint64_t)record->mapped_pages * AREA_BYTES - UNIT_BYTES;
	return record->size_class < ARRAY_LENGTH(units) ? units[record->size_class] * (uint64_t)UNIT_BYTES : 0;
}

static void add_group(struct glibc_heap *heap, struct ranges *headers, const struct group_record *record)
{
	uint64_t bytes = slot_bytes(record), slot = record->group + UNIT_BYTES;
	if (!bytes)
		return;
	ranges_add(headers, record->group, record->group + 1);
	for (unsigned i = 0; i <= record->last_slot; i++, slot += bytes)
		if (!((record->available | record->freed) >> i & 1))
			*ARRAY_APPEND(&heap->blocks) = (struct range){ slot, slot + bytes };
	ranges_add(&heap->memory, record->group, slot);
}

static int compare_ranges(const void *one, const void *other)
{
	const struct range *a = one, *b = other;
	return (a->start > b->start) - (a->start < b->start);
}

static void drop_slots_with_groups(struct glibc_heap *heap, const struct ranges *headers)
{
	size_t kept = 0, next = 0;
	for (size_t i = 0; i < heap->blocks.count; i++) {
		struct range slot = heap->blocks.items[i];
		while (next < headers->list.count && headers->list.items[next].start < slot.start)
			next++;
		if (next == headers->list.count || headers->list.items[next].start >= slot.end)
			heap->blocks.items[kept++] = slot;
	}
	heap->blocks.count = kept;
}

void musl_heap_walk(struct glibc_heap *heap, struct address_space *space)
{
	struct ranges headers = { 0 };
	struct area area;
	uint64_t address = find_first_area(space, musl_find_module(space)), half_way = 0;
	heap->state = address ? HEAP_SOUND : HEAP_UNRECOGNISED;
	for (size_t count = 1; address; address = area.next, count++) {
		if (address == half_way || count > MAX_AREAS || !space_read(space, address, &area, sizeof area)) {
			glibc_heap_damaged(heap, "the list of its records is broken", address);
			break;
		}
		half_way = count & (count - 1) ? half_way : address;
		ranges_add(&heap->memory, address, address + AREA_BYTES);
		/* A group that is being made or moved does not lead back to its record. It then counts as other memory.
		 */
		for (size_t i = 0; i < ARRAY_LENGTH(area.records); i++)
			if (area.records[i].group && space_word(space, area.records[i].group) ==
							     address + ((char *)&area.records[i] - (char *)&area))
				add_group(heap, &headers, &area.records[i]);
	}
	ranges_settle(&heap->memory);
	ranges_settle(&headers);
	if (heap->blocks.count)
		qsort(heap->blocks.items, heap->blocks.count, sizeof *heap->blocks.items, compare_ranges);
	drop_slots_with_groups(heap, &headers);
	ranges_deinit(&headers);
}
