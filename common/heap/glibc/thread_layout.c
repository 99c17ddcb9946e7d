#include "common/heap/glibc/thread_layout.h"

#include <stdlib.h>

#include "common/base/macros.h"
#include "common/base/pair_map.h"

enum {
	/* glibc sets this much aside for the storage of libraries that are loaded later. */
	STORAGE_SURPLUS_BYTES = 2048,
	/* glibc sets this in the cancellation state of an ended thread once it is joined or detached. */
	RELEASED_FLAG = 0x20,
	LIST_HEADS_LIMIT_BYTES = 1 << 20,
};

/* How a descriptor was first seen. */
enum { RUNNING = 1, LISTED };

struct search {
	struct thread_layouts *layouts;
	struct address_space *space;
	struct elf_memory memory;
	const struct descriptor_layout *fields;
	bool has_storage_above;
	uint64_t storage_bytes;  /* An estimate. */
	uint64_t pointer_offset; /* From a descriptor to its thread pointer. */
	struct range first_stack;
	struct pair_map seen;
};

static struct range find_own_stack(const struct search *search, uint64_t descriptor)
{
	struct range stack =
		glibc_find_stack(&search->memory, search->space->processor, descriptor, search->storage_bytes);
	return process_maps_find(&search->space->maps, stack.start) ? stack : (struct range){ 0 };
}

static struct range find_storage(const struct search *search, const struct thread_layout *layout)
{
	uint64_t descriptor = layout->descriptor;
	const struct mapping *mapping = process_maps_find(&search->space->maps, descriptor);
	/* At the top of a stack the estimate had better be too small, since the rest is then scanned as part of the
	 * stack. */
	uint64_t bytes = search->storage_bytes + (layout->stack.end ? 0 : STORAGE_SURPLUS_BYTES);
	if (!mapping)
		return (struct range){ 0 };
	if (search->has_storage_above)
		return (struct range){ descriptor,
				       layout->stack.end ?: MIN(layout->thread_pointer + bytes, mapping->end) };
	uint64_t floor = layout->stack.start ?: mapping->start;
	if (layout->state && range_contains(layout->stack, layout->state->stack_pointer))
		floor = layout->state->stack_pointer;
	return (struct range){ descriptor - ALIGN_DOWN(MIN(bytes, descriptor - floor), sizeof(uint64_t)),
			       layout->stack.end ?: descriptor + search->fields->max_bytes };
}

/* The storage of an ended thread is dead, as glibc reuses it with the stack. That of the main thread is not. The
 * descriptor counts while the thread's result may still be asked for, and the table of its dynamic storage always. */
static struct range find_live_storage(const struct search *search, const struct thread_layout *layout)
{
	if (layout->state)
		return layout->storage;
	uint64_t dtv = layout->thread_pointer + search->fields->dtv;
	struct range live = { dtv, dtv + sizeof dtv };
	if (!(space_word(search->space, layout->descriptor + search->fields->cancel_state) & RELEASED_FLAG))
		live = (struct range){ layout->descriptor, search->has_storage_above ? live.end : layout->storage.end };
	if (!layout->stack.end && search->has_storage_above)
		live.end = layout->storage.end;
	else if (!layout->stack.end)
		live.start = layout->storage.start;
	return live;
}

static struct thread_layout describe(const struct search *search, uint64_t descriptor, const struct thread_state *state)
{
	struct thread_layout layout = { .state = state, .descriptor = descriptor };
	if (descriptor) {
		layout.thread_pointer = descriptor + search->pointer_offset;
		layout.stack = find_own_stack(search, descriptor);
		layout.storage = find_storage(search, &layout);
		layout.live_storage = find_live_storage(search, &layout);
	}
	if (state && !layout.stack.end && range_contains(search->first_stack, state->stack_pointer))
		layout.stack = search->first_stack;
	return layout;
}

/* A thread whose registers could not be read is recognised by its stack. */
static void add_listed_thread(const struct search *search, uint64_t descriptor)
{
	struct thread_layout listed = describe(search, descriptor, NULL);
	for (size_t i = 0; i < search->space->threads.count; i++) {
		struct thread_layout *running = &search->layouts->list.items[i];
		bool is_its_stack = listed.stack.end ? range_contains(listed.stack, running->state->stack_pointer)
						     : running->stack.end;
		if (!running->descriptor && !running->state->thread_pointer && is_its_stack) {
			*running = describe(search, descriptor, running->state);
			return;
		}
	}
	*ARRAY_APPEND(&search->layouts->list) = listed;
}

static void follow_list(struct search *search, uint64_t link)
{
	for (; glibc_is_descriptor(&search->memory, search->space->processor, link - search->fields->list);
	     link = space_word(search->space, link)) {
		uint64_t descriptor = link - search->fields->list;
		uint32_t known = pair_map_get(&search->seen, descriptor, 0);
		if (known == LISTED)
			return;
		pair_map_set(&search->seen, descriptor, 0, LISTED);
		if (known != RUNNING)
			add_listed_thread(search, descriptor);
	}
}

/* The lists of stacks in use and of cached ones start in the loader's data, or in older versions in libpthread's. */
static void add_ended_threads(struct search *search)
{
	struct address_space *space = search->space;
	const struct space_module *libc = space_libc(space), *pthread = space_module_named(space, "libpthread");
	for (size_t i = 0; i < space->modules.count; i++) {
		const struct space_module *module = &space->modules.items[i];
		if (!module_is_loader(module) && module != pthread && (module != libc || module_is_libc(module)))
			continue;
		uint64_t end = MIN(module->data.end, module->data.start + LIST_HEADS_LIMIT_BYTES);
		for (uint64_t address = module->data.start; address < end; address += sizeof(uint64_t)) {
			uint64_t link = space_word(space, address);
			if ((link - search->fields->list) % search->fields->alignment == 0 &&
			    space_word(space, link + sizeof(uint64_t)) == address)
				follow_list(search, link);
		}
	}
}

/* Where no thread's registers show the size of a descriptor, libc tells it, as it does to debuggers. */
static uint64_t declared_descriptor_bytes(const struct search *search)
{
	Elf64_Sym symbol;
	for (size_t i = 0; i < search->space->modules.count; i++) {
		const struct elf_image *image = &search->space->modules.items[i].image;
		if (elf_image_find_symbol(&search->memory, image, "_thread_db_sizeof_pthread", &symbol))
			return MIN(elf_fetch_word(&search->memory, image->bias + symbol.st_value, 0),
				   search->fields->max_bytes);
	}
	return 0;
}

void thread_layouts_find(struct thread_layouts *layouts, struct address_space *space)
{
	struct search search = { layouts, space, space_memory(space), glibc_descriptor_layout(space->processor),
				 .has_storage_above = space->processor->has_storage_above_thread_pointer };
	search.first_stack = process_maps_first_stack(&space->maps);
	for (size_t i = 0; i < space->modules.count; i++)
		search.storage_bytes += space->modules.items[i].image.tls_bytes;
	for (size_t i = 0; i < space->threads.count; i++) {
		const struct thread_state *state = &space->threads.items[i];
		uint64_t descriptor = glibc_find_descriptor(&search.memory, space->processor, state->thread_pointer);
		if (descriptor)
			search.pointer_offset = state->thread_pointer - descriptor;
		*ARRAY_APPEND(&layouts->list) = describe(&search, descriptor, state);
		pair_map_set(&search.seen, descriptor, 0, RUNNING);
	}
	if (search.has_storage_above && !search.pointer_offset)
		search.pointer_offset = declared_descriptor_bytes(&search);
	add_ended_threads(&search);
	pair_map_deinit(&search.seen);
}

void thread_layouts_deinit(struct thread_layouts *layouts)
{
	free(layouts->list.items);
	*layouts = (struct thread_layouts){ 0 };
}
