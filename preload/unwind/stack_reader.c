#include "preload/unwind/stack_reader.h"

#include "preload/platform/system.h"

enum { PROVEN_STEP_BITS = 11 };

/* Hashes of the steps that have led to a real caller. One that is pushed out is only proven again. */
static _Atomic uint64_t proven_steps[1 << PROVEN_STEP_BITS];

static bool is_in_window(const struct stack_reader *reader, uintptr_t address)
{
	return address >= reader->window_start && address < reader->window_end;
}

static bool is_readable_and_own(const struct stack_reader *reader, uintptr_t address)
{
	return stack_reader_is_own(reader, address) && readable_span(address, address + 1);
}

static bool load_through_kernel(struct stack_reader *reader, uintptr_t address, uintptr_t *value)
{
	uintptr_t start = ALIGN_DOWN(address, sizeof reader->copy);
	if (!start || start != reader->copy_start) {
		reader->copy_start = 0;
		enum system_access access = system_copy(reader->tid, reader->copy, start, sizeof reader->copy);
		reader->is_blind |= access == SYSTEM_UNKNOWN;
		if (access != SYSTEM_READABLE)
			return false;
		reader->copy_start = start;
	}
	*value = reader->copy[(address - start) / sizeof *value];
	return true;
}

bool stack_reader_load(struct stack_reader *reader, uintptr_t address, uintptr_t *value)
{
	if (address % sizeof *value) {
		reader->has_failed = true;
		return false;
	}
	if (is_in_window(reader, address)) {
		*value = *(const uintptr_t *)address;
		return true;
	}
	if (is_readable_and_own(reader, address)) {
		*value = *(const uintptr_t *)address;
		reader->is_repeatable &=
			address > reader->window_start && stack_reader_is_own(reader, reader->window_start);
		return true;
	}
	bool loaded = load_through_kernel(reader, address, value);
	/* Where the thread's own stack is unreadable for now, a later walk may get further. */
	reader->is_repeatable &= !loaded && !stack_reader_is_own(reader, address);
	reader->has_failed |= !loaded;
	return loaded;
}

/* The first function of a coroutine has no caller, though its table may say that it has one above the stack's end. */
static bool leads_to_caller(struct stack_reader *reader, uintptr_t return_address, uintptr_t sp, uintptr_t cfa,
			    uintptr_t return_slot)
{
	uint64_t hash = (return_address ^ (cfa - sp) << 40) * 0x9e3779b97f4a7c15;
	_Atomic uint64_t *proof = &proven_steps[hash >> (64 - PROVEN_STEP_BITS)];
	if (atomic_load_explicit(proof, memory_order_relaxed) == hash)
		return true;
	uintptr_t caller;
	struct address_range module;
	if ((cfa | return_slot) % sizeof caller || !load_through_kernel(reader, return_slot, &caller) ||
	    !libc_find_module(machine_unsigned_address(caller), &module))
		return false;
	atomic_store_explicit(proof, hash, memory_order_relaxed);
	return true;
}

void stack_reader_enter_frame(struct stack_reader *reader, uintptr_t return_address, uintptr_t sp, uintptr_t cfa,
			      uintptr_t return_slot)
{
	enum { MAX_FRAME_BYTES = 1 << 20 }; /* Each of its pages is asked about. */
	uintptr_t slot = cfa - sizeof slot;
	if (is_in_window(reader, slot) || stack_reader_is_own(reader, slot) || reader->has_guessed ||
	    !is_in_window(reader, sp - sizeof sp) || cfa - sp > MAX_FRAME_BYTES)
		return;
	if (leads_to_caller(reader, return_address, sp, cfa, return_slot) && readable_span(sp, cfa))
		reader->window_end = ALIGN_UP(cfa, MACHINE_MIN_PAGE_BYTES) - (sizeof slot - 1);
}

void stack_reader_leave_frame(struct stack_reader *reader, uintptr_t sp, bool by_table)
{
	uintptr_t slot = sp - sizeof slot;
	if (is_readable_and_own(reader, slot)) {
		stack_reader_move_window(reader, slot);
		return;
	}
	reader->has_guessed |= !by_table;
	if (!is_in_window(reader, slot))
		reader->window_end = 0;
}
