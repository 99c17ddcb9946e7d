/* The kernel shows and takes all that is needed, at any stop. */
#include "common/process/remote/stops.h"

#include "common/base/macros.h"

void stops_before_interrupt(UNUSED struct tracee *tracee)
{
}

void stops_interpret(UNUSED struct tracee *tracee, UNUSED bool is_pausing)
{
}

void stops_prepare_pending_call(UNUSED struct tracee *tracee)
{
}

bool stops_skip_call(struct tracee *tracee)
{
	tracee->registers.values.orig_rax = -1;
	return registers_write(tracee->tid, &tracee->registers);
}

bool stops_store_registers(struct tracee *tracee)
{
	return registers_write(tracee->tid, &tracee->registers);
}

void stops_before_detach(UNUSED struct tracee *tracee)
{
}
