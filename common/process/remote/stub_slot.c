#include "common/process/remote/stub_slot.h"

#include <stddef.h>
#include <string.h>
#include <sys/ptrace.h>

#include "common/base/macros.h"

/* From the best place to the worst. */
enum choice { UNUSED_IN_LASTING_MODULE, LEFT_BEHIND_IN_LASTING_MODULE, IN_ANY_MODULE, CHOICE_COUNT };

/* Hardened kernels write read-only pages for ptrace only, not through /proc. */
static bool write_code(const struct target *target, pid_t tid, uint64_t address, const void *bytes, size_t length)
{
	if (target_write(target, address, bytes, length))
		return true;
	for (size_t done = 0; done < length; done += sizeof(long)) {
		long word;
		memcpy(&word, (const char *)bytes + done, sizeof word);
		if (ptrace(PTRACE_POKETEXT, tid, address + done, word) != 0)
			return false;
	}
	return true;
}

static bool is_available(const struct target *target, uint64_t address, const struct stub_code *found,
			 const struct stub_code *code, enum choice choice)
{
	if (memcmp(found->magic, code->magic, sizeof found->magic) != 0)
		return true;
	if (found->stack >= STUB_PERMANENT)
		return memcmp(found, code, sizeof *code) == 0;
	uint64_t owner = 0;
	return choice != UNUSED_IN_LASTING_MODULE &&
	       !(target_read(target, found->stack, &owner, sizeof owner) && owner == address);
}

static bool find_in_module(struct stub_slot *slot, const struct target *target, const struct module *module,
			   const struct stub_code *code, enum choice choice)
{
	bool lasting = module == target->modules.libc || module->role == MODULE_LOADER ||
		       module->role == MODULE_PROGRAM || module->role == MODULE_HEAPTRACK;
	if (!lasting && choice != IN_ANY_MODULE)
		return false;
	uint64_t page_end = ALIGN_UP(module->image.code_end, MACHINE_PAGE_BYTES);
	for (uint64_t address = page_end - STUB_BYTES; address >= module->image.code_end; address -= STUB_BYTES) {
		if (!target_read(target, address, &slot->former, sizeof slot->former))
			return false;
		if (is_available(target, address, &slot->former, code, choice)) {
			slot->address = address;
			return true;
		}
	}
	return false;
}

bool stub_slot_fill(struct stub_slot *slot, const struct target *target, pid_t tid, const struct stub_code *code)
{
	slot->address = 0;
	for (enum choice choice = 0; choice < CHOICE_COUNT; choice++)
		for (size_t i = 0; i < target->modules.all.count; i++)
			if (find_in_module(slot, target, &target->modules.all.items[i], code, choice))
				return write_code(target, tid, slot->address, code, sizeof *code);
	return false;
}

bool stub_slot_tie_to_stack(const struct stub_slot *slot, const struct target *target, pid_t tid, uint64_t stack)
{
	return target_write(target, stack, &slot->address, sizeof slot->address) &&
	       write_code(target, tid, slot->address + offsetof(struct stub_code, stack), &stack, sizeof stack);
}

void stub_slot_clear(struct stub_slot *slot, const struct target *target, pid_t tid)
{
	if (slot->address)
		write_code(target, tid, slot->address, &slot->former, sizeof slot->former);
	slot->address = 0;
}
