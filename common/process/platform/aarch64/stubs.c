/* Fills in the stubs of stub.S, and steers a thread through them. */
#include <stddef.h>
#include <string.h>

#include "common/base/macros.h"
#include "common/process/platform/platform.h"

enum {
	BRANCH_TYPE_FLAGS = 3 << 10, /* They make the next instruction fault unless it is a landing pad. */
	TRANSFER_STACK_BYTES = sizeof(struct transfer_state) + 16,
	BRANCH_INSTRUCTION = 0x14000000,
	BRANCH_REACH_BYTES = 1 << 27,
};

_Static_assert(sizeof(struct transfer_state) == 224 && offsetof(struct transfer_state, original.arguments) == 40 &&
		       offsetof(struct stub_state, saved) == 72,
	       "the stubs have these numbers");

extern const char stub_template[], stub_call[], stub_returned[], stub_announce[], stub_announced[], stub_parked[],
	stub_system_call[], stub_system_call_made[], stub_leaving[], trap_stub_template[], trap_stub_return_address[],
	stub_trap[], stub_trapped[], transfer_stub_template[], transfer_stub_call_made[], transfer_stub_home[];

static uint64_t distance(const char *template, const char *label)
{
	return (uintptr_t)label - (uintptr_t) template;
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
	return stub + distance(place >= STUB_TRAP ? trap_stub_template : stub_template, labels[place]);
}

/* All that varies is in the frame. */
void stub_code_build(struct stub_code *code, UNUSED const struct registers *resume, UNUSED uint64_t signal_mask)
{
	memcpy(code, stub_template, sizeof *code);
}

void stub_code_build_trap(struct stub_code *code, uint64_t return_address)
{
	memcpy(code, trap_stub_template, sizeof *code);
	memcpy((char *)code + distance(trap_stub_template, trap_stub_return_address), &return_address,
	       sizeof return_address);
}

bool stub_code_build_transfer(struct stub_code *code, uint64_t stub, uint64_t return_address)
{
	uint64_t at = distance(transfer_stub_template, transfer_stub_home), offset = return_address - (stub + at);
	uint32_t branch = BRANCH_INSTRUCTION | (offset % (2 * (uint64_t)BRANCH_REACH_BYTES)) / INSTRUCTION_BYTES;
	memcpy(code, transfer_stub_template, sizeof *code);
	memcpy((char *)code + at, &branch, sizeof branch);
	return offset + BRANCH_REACH_BYTES < 2 * (uint64_t)BRANCH_REACH_BYTES;
}

void registers_leave_trap(struct registers *registers, uint64_t return_address, const uint64_t stack[TRAP_SAVED_WORDS])
{
	registers->values.regs[0] = stack[0];
	registers->values.regs[8] = stack[1];
	registers->values.sp += TRAP_SAVED_WORDS * sizeof *stack;
	registers->values.pc = registers->values.regs[LINK_REGISTER] = return_address;
	registers->call = -1;
}

uint64_t registers_transfer_stub(const struct registers *registers)
{
	return registers->values.pc - distance(transfer_stub_template, transfer_stub_call_made);
}

void registers_enter_transfer(struct registers *registers, uint64_t stub)
{
	registers->values.sp -= TRANSFER_STACK_BYTES;
	registers->values.pc = stub + distance(transfer_stub_template, transfer_stub_call_made);
}

void registers_leave_transfer(struct registers *registers, const struct transfer_state *state)
{
	registers_set_call(registers, &state->original);
	registers->values.sp += TRANSFER_STACK_BYTES;
	registers->values.pc = state->return_address;
}

void stub_state_save(struct stub_state *state, UNUSED const struct registers *resume,
		     UNUSED const struct vector_state *vectors, const struct stub_frame *frame)
{
	state->saved[0] = frame->address;
}

uint64_t stub_state_address(uint64_t top)
{
	return ALIGN_DOWN(top - sizeof(struct stub_state), 16);
}

static void jump(struct registers *registers, uint64_t pc, uint64_t sp)
{
	registers->values.pc = pc;
	registers->values.sp = sp;
	registers->values.pstate &= ~(uint64_t)BRANCH_TYPE_FLAGS;
	registers->call = -1;
}

void registers_prepare_first_call(struct registers *registers, uint64_t stub, const struct stub_frame *frame,
				  const struct system_call *call)
{
	registers_set_call(registers, call);
	registers->values.regs[0] = call->arguments[0];
	jump(registers, stub_address(stub, STUB_SYSTEM_CALL), frame->address);
}

void registers_prepare_abandon(struct registers *registers, uint64_t stub, uint64_t state)
{
	registers->values.regs[0] = 0;
	jump(registers, stub_address(stub, STUB_RETURNED), state);
}

/* The getpid that the thread is entering goes ahead, since a call that took its place could not be restarted. */
void registers_prepare_call(struct registers *registers, uint64_t stub, uint64_t state, const struct system_call *call,
			    uint64_t function)
{
	long entered = registers->call;
	registers_set_call(registers, call);
	jump(registers, stub + distance(stub_template, stub_call), state);
	registers->call = entered;
	registers->values.regs[19] = call->arguments[0];
	registers->values.regs[20] = function;
	registers->values.regs[FRAME_POINTER] = 0; /* Ends the stack for unwinders, which find no table for the stub. */
}

void registers_prepare_announcement(struct registers *registers, pid_t inner_tid, int signal)
{
	registers->values.regs[21] = inner_tid;
	registers->values.regs[22] = signal;
}

uint64_t registers_parked_result(const struct registers *registers)
{
	return registers->first_argument;
}
