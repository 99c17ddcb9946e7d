#include "common/process/remote/return_trap.h"

#include "common/base/units.h"
#include "common/process/remote/stub_slot.h"

/* Sets `signalled` if a handler may have run: its frame could then hold an address in the stub. */
static bool run_to_trap(struct tracee *tracee, uint64_t stub, uint64_t wait_ms, bool *signalled)
{
	uint64_t deadline_ms = monotonic_ms() + wait_ms;
	while (monotonic_ms() < deadline_ms) {
		enum stop stop = tracee_run(tracee, deadline_ms);
		*signalled |= stop == STOP_SIGNAL;
		if (stop == STOP_GONE || stop == STOP_JOB)
			break;
		if (stop == STOP_CALL_ENTRY && registers_pc(&tracee->registers) == stub_address(stub, STUB_TRAPPED))
			return true;
	}
	return false;
}

/* Puts the return address back, unless the thread has used it meanwhile. */
static bool disarm(const struct target *target, const struct tracee *tracee, uint64_t stub, uint64_t return_slot,
		   uint64_t return_address)
{
	uint64_t found;
	return registers_pc(&tracee->registers) - stub >= STUB_BYTES &&
	       target_read(target, return_slot, &found, sizeof found) && found == stub_address(stub, STUB_TRAP) &&
	       target_write(target, return_slot, &return_address, sizeof return_address);
}

static bool leave_trap(const struct target *target, struct tracee *tracee, uint64_t return_address)
{
	uint64_t stack[TRAP_SAVED_WORDS];
	if (!target_read(target, registers_sp(&tracee->registers), stack, sizeof stack) || !tracee_pause(tracee))
		return false;
	registers_leave_trap(&tracee->registers, return_address, stack);
	return tracee_store_registers(tracee);
}

bool return_trap_run(const struct target *target, struct tracee *tracee, uint64_t return_slot, uint64_t wait_ms)
{
	uint64_t return_address;
	if (!target_read(target, return_slot, &return_address, sizeof return_address))
		return false;
	struct stub_code code;
	struct stub_slot slot;
	stub_code_build_trap(&code, return_address);
	if (!stub_slot_fill(&slot, target, tracee->tid, &code))
		return false;
	uint64_t trap = stub_address(slot.address, STUB_TRAP);
	target_write(target, return_slot, &trap, sizeof trap);

	bool signalled = false;
	if (run_to_trap(tracee, slot.address, wait_ms, &signalled)) {
		if (!leave_trap(target, tracee, return_address))
			return false;
		stub_slot_clear(&slot, target, tracee->tid);
		return true;
	}
	/* When in doubt the stub stays: the thread passes through it unharmed. */
	if (tracee_pause(tracee) && disarm(target, tracee, slot.address, return_slot, return_address) && !signalled &&
	    registers_sp(&tracee->registers) <= return_slot)
		stub_slot_clear(&slot, target, tracee->tid);
	return false;
}
