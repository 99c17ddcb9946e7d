#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "common/base/macros.h"
#include "common/process/platform/platform.h"

enum { CALL_NUMBER_REGISTER = 8 };

bool register_set_read(pid_t tid, int type, void *bytes, size_t *length)
{
	struct iovec area = { bytes, *length };
	if (ptrace(PTRACE_GETREGSET, tid, (long)type, &area) != 0)
		return false;
	*length = area.iov_len;
	return true;
}

bool register_set_write(pid_t tid, int type, const void *bytes, size_t length)
{
	return ptrace(PTRACE_SETREGSET, tid, (long)type, &(struct iovec){ (void *)bytes, length }) == 0;
}

bool registers_read(pid_t tid, struct registers *registers)
{
	int call;
	if (!register_set_read(tid, NT_PRSTATUS, &registers->values, &(size_t){ sizeof registers->values }) ||
	    !register_set_read(tid, NT_ARM_TLS, &registers->thread_pointer, &(size_t){ sizeof(uint64_t) }) ||
	    !register_set_read(tid, NT_ARM_SYSTEM_CALL, &call, &(size_t){ sizeof call }))
		return false;
	registers->call = call;
	registers->first_argument = registers->values.regs[0];
	return true;
}

bool registers_write(pid_t tid, const struct registers *registers)
{
	return register_set_write(tid, NT_PRSTATUS, &registers->values, sizeof registers->values);
}

uint64_t registers_pc(const struct registers *registers)
{
	return registers->values.pc;
}

uint64_t registers_sp(const struct registers *registers)
{
	return registers->values.sp;
}

uint64_t registers_thread_pointer(const struct registers *registers)
{
	return registers->thread_pointer;
}

uint64_t registers_link(const struct registers *registers)
{
	return registers->values.regs[LINK_REGISTER];
}

void registers_set_link(struct registers *registers, uint64_t address)
{
	registers->values.regs[LINK_REGISTER] = address;
}

struct system_call registers_call(const struct registers *registers)
{
	const unsigned long long *x = registers->values.regs;
	return (struct system_call){ registers->call, { registers->first_argument, x[1], x[2], x[3], x[4], x[5] } };
}

void registers_set_call(struct registers *registers, const struct system_call *call)
{
	registers->call = call->number;
	registers->values.regs[CALL_NUMBER_REGISTER] = call->number;
	registers->first_argument = call->arguments[0];
	memcpy(&registers->values.regs[1], &call->arguments[1], sizeof call->arguments - sizeof *call->arguments);
}

long registers_result(const struct registers *registers)
{
	return (long)registers->values.regs[0];
}

void registers_set_result(struct registers *registers, long result)
{
	registers->values.regs[0] = result;
}

void registers_rewind(struct registers *registers, long number)
{
	registers->values.pc -= INSTRUCTION_BYTES;
	registers->values.regs[0] = registers->first_argument;
	registers->values.regs[CALL_NUMBER_REGISTER] = number;
	registers->call = -1;
}

bool machine_call_waits_for_events(long number)
{
	static const long calls[] = {
		SYS_read,    SYS_readv,         SYS_recvfrom,        SYS_recvmsg,       SYS_accept,
		SYS_accept4, SYS_ppoll,         SYS_pselect6,        SYS_epoll_pwait,   SYS_wait4,
		SYS_waitid,  SYS_rt_sigsuspend, SYS_rt_sigtimedwait, SYS_io_uring_enter
	};
	for (size_t i = 0; i < ARRAY_LENGTH(calls); i++)
		if (calls[i] == number)
			return true;
	return false;
}

void thread_state_set_registers(struct thread_state *thread, const struct registers *registers)
{
	thread_state_take_set(thread, NT_PRSTATUS, cursor_over(&registers->values, sizeof registers->values));
	thread->thread_pointer = registers->thread_pointer;
	thread->system_call = registers->call;
	if (registers->call >= 0 && registers_result(registers) < 0)
		thread->general[0] = registers->first_argument;
}

void thread_state_set_call(struct thread_state *thread, const struct thread_sleep *sleep)
{
	struct registers registers = { .values = { .sp = sleep->stack_pointer, .pc = sleep->program_counter } };
	registers_set_call(&registers, &sleep->call);
	registers_set_result(&registers, -1);
	thread_state_set_registers(thread, &registers);
}
