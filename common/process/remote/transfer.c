#include "common/process/remote/transfer.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "common/process/remote/blocked_call.h"
#include "common/process/remote/stub_slot.h"

bool transfer_can_continue(pid_t tid, const struct system_call *call)
{
	if (call->number != SYS_write && (call->number != SYS_sendto || (call->arguments[3] & MSG_DONTWAIT)))
		return false;
	mode_t type;
	int flags;
	return thread_describe_fd(tid, (int)call->arguments[0], &type, &flags) && !(flags & O_NONBLOCK) &&
	       (S_ISFIFO(type) || S_ISSOCK(type));
}

static bool is_in_stub(const struct target *target, const struct registers *registers)
{
	return registers_call(registers).number >= 0 &&
	       stub_slot_is_permanent(target, registers_pc(registers) - stub_address(0, STUB_TRANSFERRING));
}

static bool enter_stub(const struct target *target, struct tracee *tracee)
{
	uint64_t stub = stub_slot_permanent(target, tracee->tid);
	if (!stub)
		return false;
	struct registers inside = tracee->registers;
	struct transfer_frame frame;
	registers_enter_transfer(&inside, stub, &frame);
	if (!target_write(target, registers_sp(&inside), &frame, sizeof frame))
		return false;
	tracee->registers = inside;
	return true;
}

void transfer_continue(const struct target *target, struct tracee *tracee)
{
	struct system_call call = registers_call(&tracee->registers);
	long done = registers_result(&tracee->registers);
	if (done <= 0 || (uint64_t)done >= call.arguments[2] || !transfer_can_continue(tracee->tid, &call))
		return;
	if (!is_in_stub(target, &tracee->registers) && !enter_stub(target, tracee))
		return;
	call.arguments[1] += done;
	call.arguments[2] -= done;
	registers_set_call(&tracee->registers, &call);
	blocked_call_make_pending(&tracee->registers);
	tracee_store_registers(tracee);
}

struct registers transfer_outer_registers(const struct target *target, const struct registers *registers)
{
	struct registers outer = *registers;
	struct transfer_frame frame;
	if (is_in_stub(target, registers) && target_read(target, registers_sp(registers), &frame, sizeof frame))
		registers_leave_transfer(&outer, &frame);
	return outer;
}
