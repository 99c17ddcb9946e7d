/* What the scan needs to know about the processor, and about glibc's layout of a thread on it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/user.h>

#ifndef __x86_64__
#error "Heap graphs support x86-64 only"
#endif

enum {
	MACHINE_PAGE_BYTES = 4096,
	MACHINE_ELF = 62,            /* EM_X86_64 */
	MACHINE_VECTOR_NOTE = 0x202, /* NT_X86_XSTATE */
	RED_ZONE_BYTES = 128,        /* A function may keep data this far below the stack pointer. */
	GENERAL_REGISTER_COUNT = 17,
	PRESERVED_REGISTER_COUNT = 6,
	VECTOR_STATE_WORDS = 2688 / 8, /* The XSAVE area up to the end of the AVX-512 registers. */
	/* Offsets in glibc's `struct pthread`, which is where the thread pointer points. */
	DESCRIPTOR_DTV = 8,
	DESCRIPTOR_SELF = 16,
	DESCRIPTOR_LIST = 0x2c0,
	DESCRIPTOR_TID = 0x2d0,
	DESCRIPTOR_CANCEL_STATE = 0x308,
	DESCRIPTOR_BYTES = 0x900,
};

struct thread_state {
	pid_t tid;
	char name[16];
	uint64_t stack_pointer, program_counter, thread_pointer;
	long system_call; /* The one that it is in, or negative. */
	bool at_call; /* It is about to call a function, so that only its stack and preserved registers are in use. */
	uint64_t general[GENERAL_REGISTER_COUNT];
	uint64_t vector[VECTOR_STATE_WORDS];
};

const char *general_register_name(size_t index);

void thread_state_set_registers(struct thread_state *thread, const struct user_regs_struct *registers);

/* For a thread of which only its system call is known. Its thread pointer stays 0. */
void thread_state_set_call(struct thread_state *thread, const uint64_t arguments[6], uint64_t stack_pointer,
			   uint64_t program_counter);

/* Replaces the state with that of a caller further out. The registers are those that calls preserve. */
void thread_state_set_caller(struct thread_state *thread, uint64_t stack_pointer,
			     const uint64_t preserved[PRESERVED_REGISTER_COUNT]);

/* Takes the state as ptrace and core files give it. */
void thread_state_set_vectors(struct thread_state *thread, const void *state, size_t length);
