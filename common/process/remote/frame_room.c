/* The frame goes on the stack that the thread began with. A coroutine's or a goroutine's may have no room at all. */
#include "common/process/remote/frame_room.h"

#include "common/base/cleanup.h"
#include "common/base/macros.h"
#include "common/process/process_maps.h"
#include "common/process/ranges.h"

/* Go keeps a word below the stack pointer. */
enum { KEPT_BELOW_STACK_POINTER = 16, SIGNAL_ROOM_BYTES = 16384, FRAME_ALIGNMENT = 16 };

static uint64_t below(uint64_t end, size_t length)
{
	return ALIGN_DOWN(end - KEPT_BELOW_STACK_POINTER - length, FRAME_ALIGNMENT);
}

static bool is_untouched(const struct target *target, uint64_t address, size_t length)
{
	uint8_t bytes[STUB_FRAME_MAX_BYTES + 1] = { 0 };
	return target_read(target, address, bytes + 1, length) && memcmp(bytes, bytes + 1, length) == 0;
}

/* We can write where the thread could not, but the kernel has to read the frame back with the thread's rights. */
static bool is_writable(const struct process_maps *maps, uint64_t start, uint64_t end)
{
	for (const struct mapping *mapping; start < end; start = mapping->end) {
		mapping = process_maps_find(maps, start);
		if (!mapping || !mapping->writable)
			return false;
	}
	return true;
}

/* Without its guard, and empty for the first thread. mprotect may have split it into several mappings. */
static struct range stack_made_for_thread(const struct target *target, const struct process_maps *maps,
					  uint64_t thread_pointer)
{
	const struct processor *processor = processor_for_elf(MACHINE_ELF);
	const struct elf_memory *memory = &target->modules.memory;
	uint64_t descriptor = glibc_find_descriptor(memory, processor, thread_pointer), storage_bytes = 0;
	for (size_t i = 0; i < target->modules.all.count; i++)
		storage_bytes += target->modules.all.items[i].image.tls_bytes;
	struct range stack = glibc_find_stack(memory, processor, descriptor, storage_bytes);
	if (!stack.end)
		return (struct range){ 0 };
	const struct mapping *lowest = process_maps_find(maps, stack.start);
	while (lowest && !lowest->writable)
		lowest = process_maps_find(maps, lowest->end);
	return (struct range){ lowest ? MAX(stack.start, lowest->start) : descriptor, descriptor };
}

static uint64_t find_on_made_stack(const struct target *target, const struct process_maps *maps, struct range stack,
				   uint64_t sp, size_t length)
{
	bool runs_there = range_contains(stack, sp);
	uint64_t far_end = ALIGN_UP(stack.start, FRAME_ALIGNMENT) + SIGNAL_ROOM_BYTES;
	uint64_t frame = runs_there ? below(sp, length) : far_end;
	if (frame < stack.start || frame + length >= stack.end || !is_writable(maps, frame, frame + length))
		return 0;
	/* While it runs elsewhere, there is no telling how much of the stack is in use, unless it has never been. */
	return runs_there || is_untouched(target, frame, length) ? frame : 0;
}

static uint64_t find_on_first_stack(const struct process_maps *maps, uint64_t sp, bool is_first_thread, size_t length)
{
	struct range stack = process_maps_first_stack(maps);
	bool runs_there = range_contains(stack, sp);
	if (!stack.end || !(runs_there || is_first_thread))
		return 0;
	/* The kernel wants addresses for the largest frame, and this stack may end at the highest one. */
	uint64_t frame = below(runs_there ? MIN(sp, stack.end - STUB_FRAME_MAX_BYTES + length) : stack.start, length);
	/* It grows when we write below it, with the rights of its lowest page. */
	return is_writable(maps, MAX(frame, stack.start), MAX(frame + length, stack.start + 1)) ? frame : 0;
}

uint64_t frame_room_find(const struct target *target, const struct tracee *tracee, size_t length)
{
	AUTO(process_maps_deinit) struct process_maps maps = { 0 };
	struct error ignored;
	process_maps_read(&maps, tracee->tid, &ignored);
	uint64_t sp = registers_sp(&tracee->registers);
	struct range stack = stack_made_for_thread(target, &maps, registers_thread_pointer(&tracee->registers));
	return stack.end ? find_on_made_stack(target, &maps, stack, sp, length)
			 : find_on_first_stack(&maps, sp, tracee->tid == target->pid, length);
}

bool frame_room_is_missing(const struct target *target, const struct tracee *tracee)
{
	struct vector_state vectors;
	struct stub_frame frame;
	return STUB_FRAME_MAX_BYTES != 0 && vector_state_read(tracee->tid, &vectors) &&
	       stub_frame_build(&frame, &tracee->registers, &vectors, 0) &&
	       !frame_room_find(target, tracee, frame.length);
}
