#include "common/heap/glibc/thread_layout.h"

#include <stdlib.h>

#include "common/base/macros.h"
#include "common/base/pair_map.h"

enum {
	SMALLEST_STACK_BYTES = 8192,
	DESCRIPTOR_ALIGNMENT = 64,
	/* glibc sets this much aside for the storage of libraries that are loaded later. */
	STORAGE_SURPLUS_BYTES = 2048,
	/* The descriptor is no further from the top of its stack than the storage's alignment demands. */
	DESCRIPTOR_SLACK_BYTES = 16384,
	/* glibc sets this in the cancellation state of an ended thread once it is joined or detached. */
	RELEASED_FLAG = 0x20,
	LIST_HEADS_LIMIT_BYTES = 1 << 20,
};

/* How a descriptor was first seen. */
enum { RUNNING = 1, LISTED };

static bool is_descriptor(struct address_space *space, uint64_t address)
{
	return address && address % DESCRIPTOR_ALIGNMENT == 0 && space_word(space, address) == address &&
	       space_word(space, address + DESCRIPTOR_SELF) == address;
}

/* The descriptor has the stack's address and size side by side, at an offset that depends on the version. */
static struct range find_own_stack(struct address_space *space, uint64_t descriptor)
{
	for (uint64_t field = descriptor + DESCRIPTOR_TID; field < descriptor + DESCRIPTOR_BYTES; field += 8) {
		uint64_t start = space_word(space, field), bytes = space_word(space, field + 8);
		if (start < descriptor && bytes >= SMALLEST_STACK_BYTES && start + bytes > descriptor &&
		    start + bytes - descriptor <= DESCRIPTOR_SLACK_BYTES && process_maps_find(&space->maps, start))
			return (struct range){ start, start + bytes };
	}
	return (struct range){ 0 };
}

static struct range find_first_stack(const struct address_space *space, uint64_t stack_pointer)
{
	const struct mapping *mapping = process_maps_find(&space->maps, stack_pointer);
	if (!mapping || strcmp(mapping->path, "[stack]") != 0)
		return (struct range){ 0 };
	return (struct range){ mapping->start, mapping->end };
}

static struct thread_layout describe(struct address_space *space, uint64_t descriptor, const struct thread_state *state)
{
	struct thread_layout layout = { .state = state };
	if (is_descriptor(space, descriptor)) {
		layout.descriptor = descriptor;
		layout.stack = find_own_stack(space, descriptor);
		/* The size of the storage is an estimate. At the top of a stack it had better be too small, since the
		 * rest is then scanned as part of the stack. */
		uint64_t storage_bytes = layout.stack.end ? 0 : STORAGE_SURPLUS_BYTES;
		for (size_t i = 0; i < space->modules.count; i++)
			storage_bytes += space->modules.items[i].image.tls_bytes;
		uint64_t floor = layout.stack.start;
		if (state && range_contains(layout.stack, state->stack_pointer))
			floor = state->stack_pointer;
		else if (!floor)
			floor = process_maps_find(&space->maps, descriptor)->start;
		layout.storage.start =
			descriptor - ALIGN_DOWN(MIN(storage_bytes, descriptor - floor), sizeof(uint64_t));
		layout.storage.end = layout.stack.end ? layout.stack.end : descriptor + DESCRIPTOR_BYTES;
		layout.awaits_join =
			!state && !(space_word(space, descriptor + DESCRIPTOR_CANCEL_STATE) & RELEASED_FLAG);
	}
	if (state && !layout.stack.end)
		layout.stack = find_first_stack(space, state->stack_pointer);
	return layout;
}

/* A thread whose registers could not be read is recognised by its stack. */
static void add_listed_thread(struct thread_layouts *layouts, struct address_space *space, uint64_t descriptor)
{
	struct thread_layout listed = describe(space, descriptor, NULL);
	for (size_t i = 0; i < space->threads.count; i++) {
		struct thread_layout *running = &layouts->list.items[i];
		bool is_its_stack = listed.stack.end ? range_contains(listed.stack, running->state->stack_pointer)
						     : running->stack.end;
		if (!running->descriptor && !running->state->thread_pointer && is_its_stack) {
			*running = describe(space, descriptor, running->state);
			return;
		}
	}
	*ARRAY_APPEND(&layouts->list) = listed;
}

static void follow_list(struct thread_layouts *layouts, struct address_space *space, struct pair_map *seen,
			uint64_t link)
{
	for (; link > DESCRIPTOR_LIST && is_descriptor(space, link - DESCRIPTOR_LIST); link = space_word(space, link)) {
		uint64_t descriptor = link - DESCRIPTOR_LIST;
		uint32_t known = pair_map_get(seen, descriptor, 0);
		if (known == LISTED)
			return;
		pair_map_set(seen, descriptor, 0, LISTED);
		if (known != RUNNING)
			add_listed_thread(layouts, space, descriptor);
	}
}

/* The lists of stacks in use and of cached ones start in the loader's data, or in older versions in libpthread's. */
static void add_ended_threads(struct thread_layouts *layouts, struct address_space *space, struct pair_map *seen)
{
	const struct space_module *libc = space_libc(space), *pthread = space_module_named(space, "libpthread");
	for (size_t i = 0; i < space->modules.count; i++) {
		const struct space_module *module = &space->modules.items[i];
		if (!module_is_loader(module) && module != pthread && (module != libc || module_is_libc(module)))
			continue;
		uint64_t end = MIN(module->data.end, module->data.start + LIST_HEADS_LIMIT_BYTES);
		for (uint64_t address = module->data.start; address < end; address += sizeof(uint64_t)) {
			uint64_t link = space_word(space, address);
			if (link % DESCRIPTOR_ALIGNMENT == DESCRIPTOR_LIST % DESCRIPTOR_ALIGNMENT &&
			    space_word(space, link + sizeof(uint64_t)) == address)
				follow_list(layouts, space, seen, link);
		}
	}
}

void thread_layouts_find(struct thread_layouts *layouts, struct address_space *space)
{
	struct pair_map seen = { 0 };
	for (size_t i = 0; i < space->threads.count; i++) {
		const struct thread_state *state = &space->threads.items[i];
		*ARRAY_APPEND(&layouts->list) = describe(space, state->thread_pointer, state);
		pair_map_set(&seen, state->thread_pointer, 0, RUNNING);
	}
	add_ended_threads(layouts, space, &seen);
	pair_map_deinit(&seen);
}

void thread_layouts_deinit(struct thread_layouts *layouts)
{
	free(layouts->list.items);
	*layouts = (struct thread_layouts){ 0 };
}
