#include <string.h>

#include "common/base/macros.h"
#include "common/process/platform/platform.h"

/* In the XSAVE area, the vector registers start here. */
enum { FIRST_VECTOR_OFFSET = 160 };

#define REGISTER(name) \
	{ \
#name, offsetof(struct user_regs_struct, name) \
	}

static const struct {
	const char *name;
	size_t offset;
} general_registers[GENERAL_REGISTER_COUNT] = {
	REGISTER(rax), REGISTER(rbx), REGISTER(rcx), REGISTER(rdx), REGISTER(rsi),     REGISTER(rdi),
	REGISTER(rbp), REGISTER(rsp), REGISTER(r8),  REGISTER(r9),  REGISTER(r10),     REGISTER(r11),
	REGISTER(r12), REGISTER(r13), REGISTER(r14), REGISTER(r15), REGISTER(gs_base),
};

const char *general_register_name(size_t index)
{
	return general_registers[index].name;
}

void thread_state_set_registers(struct thread_state *thread, const struct registers *registers)
{
	thread->stack_pointer = registers->values.rsp;
	thread->program_counter = registers->values.rip;
	thread->thread_pointer = registers->values.fs_base;
	thread->system_call = (long)registers->values.orig_rax;
	for (size_t i = 0; i < GENERAL_REGISTER_COUNT; i++)
		memcpy(&thread->general[i], (const char *)registers + general_registers[i].offset, sizeof(uint64_t));
}

void thread_state_set_call(struct thread_state *thread, const struct thread_sleep *sleep)
{
	struct registers registers = { .values = { .rsp = sleep->stack_pointer, .rip = sleep->program_counter } };
	registers_set_call(&registers, &sleep->call);
	thread_state_set_registers(thread, &registers);
}

void thread_state_set_caller(struct thread_state *thread, uint64_t stack_pointer,
			     const uint64_t preserved[PRESERVED_REGISTER_COUNT])
{
	struct user_regs_struct values = { .rbx = preserved[0],
					   .rbp = preserved[1],
					   .r12 = preserved[2],
					   .r13 = preserved[3],
					   .r14 = preserved[4],
					   .r15 = preserved[5],
					   .rsp = stack_pointer,
					   .fs_base = thread->thread_pointer };
	thread_state_set_registers(thread, &(struct registers){ values });
	thread->at_call = true;
}

void thread_state_set_vectors(struct thread_state *thread, const void *state, size_t length)
{
	memcpy(thread->vector, state, MIN(length, sizeof thread->vector));
	memset(thread->vector, 0, FIRST_VECTOR_OFFSET);
}
