/* The program's own mappings of anonymous and shared memory. Those of an allocator hold its heap, and are left out. The
 * walker is told of all memory that may become unreadable. */
#include <sys/mman.h>

#include "common/base/newer_linux.h"
#include "preload/hooks/allocation.h"
#include "preload/platform/storage.h"

enum caller { CALLER_LEFT_OUT, CALLER_BARE_TASK, CALLER_THREAD };

static enum caller find_caller(const struct call_frame *frame)
{
	hooks_resolve();
	uintptr_t address = frame->return_address;
	if (hooks_is_allocator_code(address))
		return CALLER_LEFT_OUT;
	bool is_thread = storage_is_usable();
	if ((is_thread && !recorder_thread()) || patched_is_built_in_code(address - 1))
		return CALLER_LEFT_OUT;
	return is_thread ? CALLER_THREAD : CALLER_BARE_TASK;
}

static struct sender *enter(enum caller caller, const struct call_frame *frame)
{
	return caller == CALLER_LEFT_OUT ? NULL : recorder_enter_as(caller == CALLER_THREAD, frame);
}

static void send_range(struct sender *sender, enum wire_op op, const void *address, uint64_t bytes)
{
	sender_send(sender, op, (uintptr_t)address, &bytes, sizeof bytes);
}

static void note_mapping(enum caller caller, const void *address, size_t bytes, int protection, int flags, int fd,
			 const struct call_frame *frame)
{
	bool is_memory = (flags & MAP_ANONYMOUS) ||
			 ((flags & MAP_SHARED) && system_is_shared_memory(fd, protection & PROT_WRITE));
	struct sender *sender = is_memory || (flags & MAP_FIXED) ? enter(caller, frame) : NULL;
	if (!sender)
		return;
	if (!is_memory)
		send_range(sender, WIRE_UNMAP, address, bytes);
	else if (!sender->recording->paused)
		recorder_send_with_stack(sender, WIRE_MAP, address, bytes, frame);
	sender_release(sender);
}

#define MMAP_LIKE(name) \
	EXPORTED_HOOK(HOOK_ANY, void *, name, void *hint, size_t bytes, int protection, int flags, int fd, \
		      off_t offset) \
	{ \
		enum caller caller = find_caller(CALL_FRAME); \
		void *address = LOSING(hint, flags & MAP_FIXED ? bytes : 0, \
				       REAL(name)(hint, bytes, protection, flags, fd, offset)); \
		if (caller != CALLER_LEFT_OUT && address != MAP_FAILED) \
			note_mapping(caller, address, bytes, protection, flags, fd, CALL_FRAME); \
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
	bool valid = (uintptr_t)address % machine_page_bytes() == 0 && bytes < WIRE_MAX_BYTES &&
		     machine_untagged((uintptr_t)address) < (UINT64_C(1) << WIRE_ADDRESS_BITS) - bytes;
	enum caller caller = find_caller(CALL_FRAME);
	struct sender *sender = valid ? enter(caller, CALL_FRAME) : NULL;
	if (sender) {
		send_range(sender, WIRE_UNMAP, address, bytes);
		sender_release(sender);
	}
	return LOSING(address, bytes, REAL(munmap)(address, bytes));
}

/* The two records belong together, so the sender is held across the real call, which cannot throw. */
EXPORTED_HOOK(HOOK_ANY, void *, mremap, void *old, size_t old_bytes, size_t bytes, int flags, void *target)
{
	struct sender *sender = enter(find_caller(CALL_FRAME), CALL_FRAME);
	if (sender)
		send_range(sender, WIRE_REMAP_BEGIN, old, flags & MREMAP_DONTUNMAP ? 0 : old_bytes);
	size_t replaced_bytes = flags & MREMAP_FIXED ? bytes : 0;
	struct readable_loss *replaced = readable_begin_loss((uintptr_t)target, replaced_bytes);
	void *address = LOSING(old, old_bytes, REAL(mremap)(old, old_bytes, bytes, flags, target));
	readable_end_loss(replaced, (uintptr_t)target, replaced_bytes);
	if (!sender)
		return address;
	if (address == MAP_FAILED)
		send_range(sender, WIRE_REMAP_FAILED, old, old_bytes);
	else
		recorder_send_with_stack(sender, WIRE_REMAP, address, bytes, CALL_FRAME);
	sender_release(sender);
	return address;
}

HOOK(HOOK_ANY, int, mprotect, void *address, size_t bytes, int protection)
{
	return LOSING(address, protection & PROT_READ ? 0 : bytes, REAL(mprotect)(address, bytes, protection));
}

HOOK(HOOK_ANY, int, pkey_mprotect, void *address, size_t bytes, int protection, int key)
{
	return LOSING(address, bytes, REAL(pkey_mprotect)(address, bytes, protection, key));
}

HOOK(HOOK_ANY, int, madvise, void *address, size_t bytes, int advice)
{
	size_t page_bytes = ALIGN_UP(bytes, machine_page_bytes());
	if (advice == MADV_DONTNEED && patched_has_jump_in((uintptr_t)address, page_bytes))
		recorder_note_text(
			WIRE_TEXT_MISSING,
			"it has dropped the pages of its allocator's code with madvise, and the hooks with them; later calls are not recorded");
	return LOSING(address, advice == MADV_GUARD_INSTALL ? bytes : 0, REAL(madvise)(address, bytes, advice));
}
