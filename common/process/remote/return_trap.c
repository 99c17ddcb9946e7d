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

static bool swap_slot(const struct target *target, uint64_t slot, uint64_t from, uint64_t to)
{
	uint64_t found;
	return target_read(target, slot, &found, sizeof found) && found == from &&
	       target_write(target, slot, &to, sizeof to);
}

static bool swap_register(struct tracee *tracee, uint64_t from, uint64_t to)
{
	if (registers_link(&tracee->registers) != from)
		return false;
	registers_set_link(&tracee->registers, to);
	return tracee_store_registers(tracee);
}

/* False if the address is no longer where it was. */
static bool swap(const struct target *target, struct tracee *tracee, struct return_place place, uint64_t from,
		 uint64_t to, bool may_be_in_register)
{
	bool was_in_register = may_be_in_register && swap_register(tracee, from, to);
	return place.slot ? swap_slot(target, place.slot, from, to) : was_in_register;
}

static bool leave_trap(const struct target *target, struct tracee *tracee, uint64_t return_address)
{
	uint64_t stack[TRAP_SAVED_WORDS];
	if (!target_read(target, registers_sp(&tracee->registers), stack, sizeof stack) || !tracee_pause(tracee))
		return false;
	registers_leave_trap(&tracee->registers, return_address, stack);
	return tracee_store_registers(tracee);
}

bool return_trap_run(const struct target *target, struct tracee *tracee, struct return_place place, uint64_t wait_ms)
{
	uint64_t return_address = registers_link(&tracee->registers), first_sp = registers_sp(&tracee->registers);
	if (place.slot && !target_read(target, place.slot, &return_address, sizeof return_address))
		return false;
	struct stub_code code;
	struct stub_slot slot;
	stub_code_build_trap(&code, return_address);
	if (!stub_slot_fill(&slot, target, tracee->tid, &code))
		return false;
	uint64_t trap = stub_address(slot.address, STUB_TRAP);
	swap(target, tracee, place, return_address, trap, place.is_in_register);

	bool signalled = false;
	if (run_to_trap(tracee, slot.address, wait_ms, &signalled)) {
		if (!leave_trap(target, tracee, return_address))
			return false;
		stub_slot_clear(&slot, target, tracee->tid);
		return true;
	}
	/* When in doubt the stub stays: the thread passes through it unharmed. */
	if (!tracee_pause(tracee) || registers_pc(&tracee->registers) - slot.address < STUB_BYTES)
		return false;
	uint64_t sp = registers_sp(&tracee->registers);
	if (swap(target, tracee, place, trap, return_address, true) && !signalled &&
	    (place.slot ? sp <= place.slot : sp == first_sp))
		stub_slot_clear(&slot, target, tracee->tid);
	return false;
}
