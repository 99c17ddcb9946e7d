#include "common/process/remote/stub_slot.h"

#include <stddef.h>
#include <string.h>
#include <sys/ptrace.h>
#include <unistd.h>

#include "common/base/macros.h"

/* From the best place to the worst. */
enum choice { UNUSED_IN_LASTING_MODULE, LEFT_BEHIND_IN_LASTING_MODULE, IN_ANY_MODULE, CHOICE_COUNT };

struct wanted_stub {
	struct stub_code code;
	uint64_t transfer_return; /* If not 0, the code is built anew for each place. */
};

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
			   struct wanted_stub *wanted, enum choice choice)
{
	bool lasting = module == target->modules.libc || module->role == MODULE_LOADER ||
		       module->role == MODULE_PROGRAM || module->role == MODULE_HEAPTRACK;
	if (!lasting && choice != IN_ANY_MODULE)
		return false;
	uint64_t page_end = ALIGN_UP(module->image.code_end, (uint64_t)getpagesize());
	for (uint64_t address = page_end - STUB_BYTES; address >= module->image.code_end; address -= STUB_BYTES) {
		if (wanted->transfer_return &&
		    !stub_code_build_transfer(&wanted->code, address, wanted->transfer_return))
			return false;
		if (!target_read(target, address, &slot->former, sizeof slot->former))
			return false;
		if (is_available(target, address, &slot->former, &wanted->code, choice)) {
			slot->address = address;
			return true;
		}
	}
	return false;
}

static bool fill(struct stub_slot *slot, const struct target *target, pid_t tid, struct wanted_stub *wanted)
{
	slot->address = 0;
	for (enum choice choice = 0; choice < CHOICE_COUNT; choice++)
		for (size_t i = 0; i < target->modules.all.count; i++)
			if (find_in_module(slot, target, &target->modules.all.items[i], wanted, choice))
				return write_code(target, tid, slot->address, &wanted->code, sizeof wanted->code);
	return false;
}

bool stub_slot_fill(struct stub_slot *slot, const struct target *target, pid_t tid, const struct stub_code *code)
{
	return fill(slot, target, tid, &(struct wanted_stub){ .code = *code });
}

bool stub_slot_fill_transfer(struct stub_slot *slot, const struct target *target, pid_t tid, uint64_t return_address)
{
	return fill(slot, target, tid, &(struct wanted_stub){ .transfer_return = return_address });
}

bool stub_slot_rewrite(const struct stub_slot *slot, const struct target *target, pid_t tid,
		       const struct stub_code *code)
{
	return write_code(target, tid, slot->address, code, sizeof *code);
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
