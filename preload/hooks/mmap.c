/* The program's own anonymous mappings. Those of an allocator hold its heap, and are left out. */
#include <sys/mman.h>

#include "preload/hooks/allocation.h"

static bool is_the_programs(const struct call_frame *frame)
{
	hooks_resolve();
	return !hooks_is_allocator_code(frame->return_address) && recorder_thread();
}

static void note_range(enum wire_op op, const void *address, uint64_t bytes)
{
	recorder_note(op, (uintptr_t)address, &bytes, sizeof bytes);
}

#define MMAP_LIKE(name) \
	EXPORTED_HOOK(HOOK_ANY, void *, name, void *hint, size_t bytes, int protection, int flags, int fd, \
		      off_t offset) \
	{ \
		bool recorded = is_the_programs(CALL_FRAME); \
		void *address = REAL(name)(hint, bytes, protection, flags, fd, offset); \
		if (recorded && address != MAP_FAILED && flags & MAP_ANONYMOUS) \
			recorder_note_with_stack(WIRE_MAP, address, bytes, CALL_FRAME); \
		else if (recorded && address != MAP_FAILED && flags & MAP_FIXED) \
			note_range(WIRE_UNMAP, address, bytes); \
		KEEP_FRAME(); \
		return address; \
	}

// clang-format off
MMAP_LIKE(mmap)
MMAP_LIKE(mmap64)

EXPORTED_HOOK(HOOK_ANY, int, munmap, void *address, size_t bytes)
// clang-format on
{
	/* The record comes first, so a call that is bound to fail is told by its arguments. */
	bool valid = (uintptr_t)address % WIRE_PAGE_BYTES == 0 && bytes < WIRE_POOL_BIT &&
		     (uintptr_t)address < WIRE_POOL_BIT - bytes;
	if (is_the_programs(CALL_FRAME) && valid)
		note_range(WIRE_UNMAP, address, bytes);
	return REAL(munmap)(address, bytes);
}

EXPORTED_HOOK(HOOK_ANY, void *, mremap, void *old, size_t old_bytes, size_t bytes, int flags, void *target)
{
	if (!is_the_programs(CALL_FRAME))
		return REAL(mremap)(old, old_bytes, bytes, flags, target);
	note_range(WIRE_REMAP_BEGIN, old, flags & MREMAP_DONTUNMAP ? 0 : old_bytes);
	void *address = REAL(mremap)(old, old_bytes, bytes, flags, target);
	if (address == MAP_FAILED)
		note_range(WIRE_REMAP_FAILED, old, old_bytes);
	else
		recorder_note_with_stack(WIRE_REMAP, address, bytes, CALL_FRAME);
	KEEP_FRAME();
	return address;
}
