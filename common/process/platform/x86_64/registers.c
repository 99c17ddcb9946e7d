#include <stddef.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "common/base/macros.h"
#include "common/process/platform/platform.h"

enum {
	SYSCALL_INSTRUCTION_BYTES = 2,
	RED_ZONE_BYTES = 128,
	DIRECTION_FLAG = 1 << 10,
	ALIGNMENT_CHECK_FLAG = 1 << 18,
	/* Where ptrace puts the features that the system has enabled, and xsave those that are in use. */
	XSAVE_ENABLED_OFFSET = 464,
	XSAVE_IN_USE_OFFSET = 512,
	XSAVE_TILE_DATA = 1 << 18,
	DEFAULT_X87_CONTROL = 0x37f,
	DEFAULT_MXCSR = 0x1f80,
};

extern const char stub_template[], stub_values[], stub_returned[], stub_announce[], stub_announced[], stub_parked[],
	stub_system_call[], stub_system_call_made[], stub_leaving[], stub_trap[], stub_trapped[],
	transfer_stub_template[], transfer_stub_call_made[];

bool registers_read(pid_t tid, struct registers *registers)
{
	return ptrace(PTRACE_GETREGS, tid, NULL, &registers->values) == 0;
}

bool registers_write(pid_t tid, const struct registers *registers)
{
	return ptrace(PTRACE_SETREGS, tid, NULL, &registers->values) == 0;
}

uint64_t registers_pc(const struct registers *registers)
{
	return registers->values.rip;
}

uint64_t registers_sp(const struct registers *registers)
{
	return registers->values.rsp;
}

uint64_t registers_thread_pointer(const struct registers *registers)
{
	return registers->values.fs_base;
}

uint64_t registers_link(UNUSED const struct registers *registers)
{
	return 0;
}

void registers_set_link(UNUSED struct registers *registers, UNUSED uint64_t address)
{
}

struct system_call registers_call(const struct registers *registers)
{
	const struct user_regs_struct *r = &registers->values;
	return (struct system_call){ (long)r->orig_rax, { r->rdi, r->rsi, r->rdx, r->r10, r->r8, r->r9 } };
}

void registers_set_call(struct registers *registers, const struct system_call *call)
{
	struct user_regs_struct *r = &registers->values;
	r->orig_rax = call->number;
	r->rdi = call->arguments[0];
	r->rsi = call->arguments[1];
	r->rdx = call->arguments[2];
	r->r10 = call->arguments[3];
	r->r8 = call->arguments[4];
	r->r9 = call->arguments[5];
}

long registers_result(const struct registers *registers)
{
	return (long)registers->values.rax;
}

void registers_set_result(struct registers *registers, long result)
{
	registers->values.rax = result;
}

void registers_rewind(struct registers *registers, long number)
{
	registers->values.rip -= SYSCALL_INSTRUCTION_BYTES;
	registers->values.rax = number;
	registers->values.orig_rax = -1;
}

bool machine_state_allows_calls(UNUSED pid_t tid)
{
	return true;
}

bool machine_call_waits_for_events(long number)
{
	static const long calls[] = {
		SYS_read,  SYS_readv,  SYS_recvfrom, SYS_recvmsg,       SYS_accept,          SYS_accept4,
		SYS_poll,  SYS_ppoll,  SYS_select,   SYS_pselect6,      SYS_epoll_wait,      SYS_epoll_pwait,
		SYS_wait4, SYS_waitid, SYS_pause,    SYS_rt_sigsuspend, SYS_rt_sigtimedwait, SYS_io_uring_enter
	};
	for (size_t i = 0; i < ARRAY_LENGTH(calls); i++)
		if (calls[i] == number)
			return true;
	return false;
}

bool vector_state_read(pid_t tid, struct vector_state *state)
{
	struct iovec area = { state->bytes, sizeof state->bytes };
	if (ptrace(PTRACE_GETREGSET, tid, NT_X86_XSTATE, &area) != 0)
		return false;
	state->length = area.iov_len;
	return state->length < sizeof state->bytes;
}

bool vector_state_write(pid_t tid, const struct vector_state *state)
{
	return ptrace(PTRACE_SETREGSET, tid, NT_X86_XSTATE, &(struct iovec){ (void *)state->bytes, state->length }) ==
	       0;
}

bool vector_state_reset(pid_t tid)
{
	struct user_fpregs_struct initial = { .cwd = DEFAULT_X87_CONTROL, .mxcsr = DEFAULT_MXCSR };
	return ptrace(PTRACE_SETFPREGS, tid, NULL, &initial) == 0;
}

bool vector_state_finish_restoring(UNUSED pid_t tid, UNUSED const struct vector_state *state)
{
	return true;
}

void thread_state_set_registers(struct thread_state *thread, const struct registers *registers)
{
	thread_state_take_set(thread, NT_PRSTATUS, cursor_over(&registers->values, sizeof registers->values));
}

void thread_state_set_call(struct thread_state *thread, const struct thread_sleep *sleep)
{
	struct registers registers = { .values = { .rsp = sleep->stack_pointer, .rip = sleep->program_counter } };
	registers_set_call(&registers, &sleep->call);
	thread_state_set_registers(thread, &registers);
}

void thread_state_set_vectors(struct thread_state *thread, const struct vector_state *state)
{
	thread_state_take_set(thread, NT_X86_XSTATE, cursor_over(state->bytes, state->length));
}

uint64_t stub_address(uint64_t stub, enum stub_place place)
{
	static const char *const labels[] = {
		[STUB_RETURNED] = stub_returned,       [STUB_ANNOUNCE] = stub_announce,
		[STUB_ANNOUNCED] = stub_announced,     [STUB_PARKED] = stub_parked,
		[STUB_SYSTEM_CALL] = stub_system_call, [STUB_SYSTEM_CALL_MADE] = stub_system_call_made,
		[STUB_LEAVING] = stub_leaving,         [STUB_TRAP] = stub_trap,
		[STUB_TRAPPED] = stub_trapped,
	};
	return stub + ((uintptr_t)labels[place] - (uintptr_t)stub_template);
}

void stub_code_build(struct stub_code *code, const struct registers *resume, uint64_t signal_mask)
{
	const struct user_regs_struct *r = &resume->values;
	const uint64_t values[] = { signal_mask, r->rip, r->rax, r->rdi, r->rsi, r->rdx,
				    r->r10,      r->r8,  r->r9,  r->rcx, r->r11 };
	memcpy(code, stub_template, sizeof *code);
	memcpy((char *)code + ((uintptr_t)stub_values - (uintptr_t)stub_template), values, sizeof values);
}

bool stub_frame_build(struct stub_frame *frame, UNUSED const struct registers *resume,
		      UNUSED const struct vector_state *vectors, UNUSED uint64_t signal_mask)
{
	*frame = (struct stub_frame){ 0 };
	return true;
}

bool stub_code_build_transfer(struct stub_code *code, UNUSED uint64_t stub, UNUSED uint64_t return_address)
{
	memcpy(code, transfer_stub_template, sizeof *code);
	return true;
}

void stub_code_build_trap(struct stub_code *code, uint64_t return_address)
{
	stub_code_build(code, &(struct registers){ .values.rip = return_address }, 0);
}

void registers_leave_trap(struct registers *registers, uint64_t return_address, const uint64_t stack[TRAP_SAVED_WORDS])
{
	registers->values.r11 = stack[0];
	registers->values.rcx = stack[1];
	registers->values.rax = stack[2];
	registers->values.rsp += TRAP_SAVED_WORDS * sizeof *stack;
	registers->values.rip = return_address;
	registers->values.orig_rax = -1;
}

_Static_assert(sizeof(struct transfer_state) == 224 && offsetof(struct transfer_state, return_address) == 88,
	       "the stub has these numbers");

uint64_t registers_transfer_stub(const struct registers *registers)
{
	return registers->values.rip - ((uintptr_t)transfer_stub_call_made - (uintptr_t)transfer_stub_template);
}

void registers_enter_transfer(struct registers *registers, uint64_t stub)
{
	registers->values.rsp -= RED_ZONE_BYTES + sizeof(struct transfer_state);
	registers->values.rip += stub - registers_transfer_stub(registers);
}

void registers_leave_transfer(struct registers *registers, const struct transfer_state *state)
{
	registers_set_call(registers, &state->original);
	registers->values.rsp += RED_ZONE_BYTES + sizeof *state;
	registers->values.rip = state->return_address;
}

void stub_state_save(struct stub_state *state, const struct registers *resume, const struct vector_state *vectors,
		     UNUSED const struct stub_frame *frame)
{
	uint64_t enabled, in_use;
	memcpy(&enabled, vectors->bytes + XSAVE_ENABLED_OFFSET, sizeof enabled);
	memcpy(&in_use, vectors->bytes + XSAVE_IN_USE_OFFSET, sizeof in_use);
	/* A thread may touch the tile registers only after asking the kernel. */
	uint64_t features = (enabled & ~(uint64_t)XSAVE_TILE_DATA) | in_use;
	const struct user_regs_struct *r = &resume->values;
	const uint64_t saved[] = {
		(uint32_t)features, features >> 32, r->eflags, r->rbx, r->rbp, r->r12, r->r13, r->r14, r->r15, r->rsp
	};
	_Static_assert(sizeof saved == sizeof state->saved, "the stub pops exactly these");
	memcpy(state->saved, saved, sizeof saved);
}

uint64_t stub_state_address(uint64_t top)
{
	return ALIGN_DOWN(top - sizeof(struct stub_state), 16) - sizeof(uint64_t);
}

void registers_prepare_first_call(struct registers *registers, uint64_t stub, UNUSED const struct stub_frame *frame,
				  const struct system_call *call)
{
	struct user_regs_struct *r = &registers->values;
	registers_set_call(registers, call);
	r->rax = call->number;
	r->orig_rax = -1;
	r->rip = stub_address(stub, STUB_SYSTEM_CALL);
}

void registers_prepare_abandon(struct registers *registers, uint64_t stub, uint64_t state)
{
	struct user_regs_struct *r = &registers->values;
	r->rip = stub_address(stub, STUB_RETURNED);
	r->rsp = state + offsetof(struct stub_state, fd_to_close);
	r->orig_rax = -1;
}

void registers_prepare_call(struct registers *registers, uint64_t stub, uint64_t state, const struct system_call *call,
			    uint64_t function)
{
	struct user_regs_struct *r = &registers->values;
	registers_prepare_abandon(registers, stub, state);
	registers_set_call(registers, call);
	r->rcx = r->r10; /* Where a function takes its fourth argument. */
	r->eflags &= ~(uint64_t)(DIRECTION_FLAG | ALIGNMENT_CHECK_FLAG);
	r->rbp = 0; /* Ends the stack for unwinders, which find no table for the stub. */
	if (function) {
		r->rip = function;
		r->rsp = state;
	}
}

void registers_prepare_announcement(struct registers *registers, pid_t inner_tid, int signal)
{
	registers->values.r12 = inner_tid;
	registers->values.r13 = signal;
}

uint64_t registers_parked_result(const struct registers *registers)
{
	return registers->values.rdi;
}
