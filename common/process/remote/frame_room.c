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

/* Without its guard, and empty for the first thread. */
static struct range stack_made_for_thread(const struct target *target, const struct process_maps *maps,
					  uint64_t thread_pointer)
{
	const struct processor *processor = processor_for_elf(MACHINE_ELF);
	const struct elf_memory *memory = &target->modules.memory;
	const struct mapping *mapping = process_maps_find(maps, thread_pointer);
	uint64_t descriptor = glibc_find_descriptor(memory, processor, thread_pointer), storage_bytes = 0;
	for (size_t i = 0; i < target->modules.all.count; i++)
		storage_bytes += target->modules.all.items[i].image.tls_bytes;
	struct range stack = glibc_find_stack(memory, processor, descriptor, storage_bytes);
	return mapping && stack.end ? (struct range){ MAX(stack.start, mapping->start), descriptor }
				    : (struct range){ 0 };
}

uint64_t frame_room_find(const struct target *target, const struct tracee *tracee, size_t length)
{
	AUTO(process_maps_deinit) struct process_maps maps = { 0 };
	struct error ignored;
	process_maps_read(&maps, tracee->tid, &ignored);
	uint64_t sp = registers_sp(&tracee->registers);
	struct range stack = stack_made_for_thread(target, &maps, registers_thread_pointer(&tracee->registers));
	if (range_contains(stack, sp))
		return below(sp, length) >= stack.start ? below(sp, length) : 0;
	/* There is no telling how much of it is in use, unless it has never been. */
	uint64_t far_end = ALIGN_UP(stack.start, FRAME_ALIGNMENT) + SIGNAL_ROOM_BYTES;
	if (stack.end)
		return far_end + length < stack.end && is_untouched(target, far_end, length) ? far_end : 0;
	/* The first thread's stack grows when we write below it. */
	for (size_t i = 0; i < maps.mappings.count; i++) {
		const struct mapping *mapping = &maps.mappings.items[i];
		if (strcmp(mapping->path, "[stack]") != 0)
			continue;
		/* mprotect splits it, and only the top piece has the name. */
		const struct mapping *lowest = mapping;
		while (lowest > maps.mappings.items && lowest[-1].end == lowest->start && !lowest[-1].inode)
			lowest--;
		/* The kernel wants addresses for the largest frame, and this stack may end at the highest one. */
		if (range_contains((struct range){ lowest->start, mapping->end }, sp))
			return below(MIN(sp, mapping->end - STUB_FRAME_MAX_BYTES + length), length);
		return tracee->tid == target->pid && lowest->writable ? below(lowest->start, length) : 0;
	}
	return 0;
}
