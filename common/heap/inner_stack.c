#include "common/heap/inner_stack.h"

#include <signal.h>

/* Above these a return address may be signed. */
#define CODE_ADDRESS_MASK (((uint64_t)1 << 48) - 1)

/* A guard at the very end of the stack is the thread's own. */
static bool has_guard_below(const struct address_space *space, struct range stack, uint64_t stack_pointer)
{
	bool is_past_end = false;
	const struct mapping *mapping = process_maps_find(&space->maps, stack.start);
	for (; mapping && mapping->end <= stack_pointer; mapping = process_maps_find(&space->maps, mapping->end)) {
		if (is_past_end && !mapping->writable)
			return true;
		is_past_end |= mapping->writable;
	}
	return false;
}

/* A signal's frame has an empty link, the stack_t of the signal stack, and further on the interrupted stack pointer. */
static bool is_switch_for_signal(struct address_space *space, uint64_t slot, struct range stack, uint64_t stack_pointer)
{
	uint64_t start = space_word(space, slot);
	if (start < stack.start || start > stack_pointer || space_word(space, slot - sizeof slot))
		return false;
	struct range inner = { start, start + space_word(space, slot + offsetof(stack_t, ss_size)) };
	uint32_t flags = space_word(space, slot + offsetof(stack_t, ss_flags));
	uint64_t interrupted = space_word(space, slot + space->processor->interrupted_stack_pointer_offset);
	/* The highest flag is SS_AUTODISARM. */
	return !(flags & INT32_MAX & ~SS_ONSTACK) && range_contains(inner, slot) && inner.end <= stack.end &&
	       interrupted < start && process_maps_find(&space->maps, interrupted);
}

static bool is_context_start(struct address_space *space, const struct space_module *libc, uint64_t address)
{
	uint8_t code[CONTEXT_START_BYTES];
	return libc && address >= libc->image.start && address < libc->data.start &&
	       space_read(space, address, code, sizeof code) && space->processor->is_context_start(code);
}

bool inner_stack_is_likely(struct address_space *space, struct range stack, uint64_t stack_pointer)
{
	const struct space_module *libc = space_libc(space);
	for (uint64_t slot = ALIGN_UP(stack_pointer, sizeof slot); slot < stack.end;) {
		if (slot % MACHINE_PAGE_BYTES == 0 && !(space_page_state(space, slot) & PAGE_WRITTEN)) {
			slot = space_next_page(space, slot);
			continue;
		}
		if (is_switch_for_signal(space, slot, stack, stack_pointer) ||
		    is_context_start(space, libc, space_word(space, slot) & CODE_ADDRESS_MASK))
			return true;
		slot += sizeof slot;
	}
	return has_guard_below(space, stack, stack_pointer);
}
