/* What a scan needs of a thread: any of its registers may hold a pointer.
 *
 * A core file may come from another processor than ours, so every build knows the registers of all of them. They arrive
 * as register sets, which are the same from ptrace and in a core file's notes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/base/cursor.h"

enum {
	MAX_GENERAL_REGISTERS = 32,
	MAX_PRESERVED_REGISTERS = 11,
	CONTEXT_START_BYTES = 12,
	/* The XSAVE area up to the end of the AVX-512 registers. SVE's registers fit up to 512 bits each. */
	VECTOR_STATE_WORDS = 2688 / 8,
};

struct processor {
	uint16_t elf_machine;
	size_t general_count;
	const char *general_names[MAX_GENERAL_REGISTERS]; /* NULL for one that holds no pointer. */
	uint8_t preserved[MAX_PRESERVED_REGISTERS];       /* The general registers that calls preserve. */
	size_t preserved_count;
	/* Calls also preserve the first word of so many vector registers, from this word of `vector` on. */
	size_t preserved_vector_count, first_preserved_vector_word;
	uint64_t red_zone_bytes; /* A function may keep data this far below the stack pointer. */
	uint64_t address_mask;   /* The other bits of a pointer are a tag, which the processor ignores. */
	/* Where a stopped thread's registers do not tell whether it is in a system call: the instruction for one. */
	uint32_t system_call_instruction;
	/* Whether this code is where glibc has the function of a context from makecontext return to. */
	bool (*is_context_start)(const uint8_t code[CONTEXT_START_BYTES]);
	size_t interrupted_stack_pointer_offset; /* In a signal's frame, from its uc_stack. */
	bool has_storage_above_thread_pointer;
};

/* NULL for one that we do not know. */
const struct processor *processor_for_elf(unsigned elf_machine);

struct thread_state {
	const struct processor *processor;
	pid_t tid;
	char name[16];
	uint64_t stack_pointer, program_counter, thread_pointer;
	long system_call; /* The one that it is in, or negative. */
	bool at_call; /* It is about to call a function, so that only its stack and preserved registers are in use. */
	uint64_t general[MAX_GENERAL_REGISTERS];
	uint64_t vector[VECTOR_STATE_WORDS];
};

/* `type` is that of the note, with NT_PRSTATUS for the general registers alone. Sets of no use are ignored. */
void thread_state_take_set(struct thread_state *thread, uint32_t type, struct cursor set);

/* Replaces the state with that of a caller further out. The registers are those that calls preserve. */
void thread_state_set_caller(struct thread_state *thread, uint64_t stack_pointer, const uint64_t *preserved);
