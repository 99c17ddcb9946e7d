/* All that stopping, borrowing and scanning a thread needs to know about the processor and the C library. Each of
 * those has a folder here, and no other code names a register or an instruction. The C library's heap is a subject of
 * its own, in common/heap/glibc. */
#pragma once

#include <stdint.h>
#include <sys/socket.h>

#include "common/base/cursor.h"
#include "common/process/platform/glibc/libc.h"
#include "common/process/threads.h"

#ifdef __x86_64__
#include "common/process/platform/x86_64/processor.h"
#else
#error "Only x86-64 is supported"
#endif

bool registers_read(pid_t tid, struct registers *registers);
bool registers_write(pid_t tid, const struct registers *registers);

uint64_t registers_pc(const struct registers *registers);
uint64_t registers_sp(const struct registers *registers);
uint64_t registers_thread_pointer(const struct registers *registers);

/* By libunwind's number. */
bool registers_get(const struct registers *registers, int number, uint64_t *value);

/* The system call that the thread stopped in or just after. */
struct system_call registers_call(const struct registers *registers);
void registers_set_call(struct registers *registers, const struct system_call *call);
long registers_result(const struct registers *registers);
void registers_set_result(struct registers *registers, long result);

/* Moves back to before the interrupted system call, so that it is made again as `number`. */
void registers_rewind(struct registers *registers, long number);

/* Whether this code is where libc has the function of a context from makecontext return to. */
bool machine_is_context_start(const uint8_t code[8]);

/* Where a function's return address is kept, given its caller's stack pointer. */
uint64_t machine_return_slot(uint64_t caller_sp);

/* The system calls of this processor that wait for input or events, and only for that. */
bool machine_call_waits_for_events(long number);

/* Vector and floating-point state. */
struct vector_state {
	size_t length;
	uint8_t bytes[VECTOR_STATE_MAX_BYTES];
};

bool vector_state_read(pid_t tid, struct vector_state *state);

/* Sets what functions may assume on entry, such as masked exceptions and an empty x87 stack. */
bool vector_state_reset(pid_t tid);

/* What a scan needs of a thread: any of its registers may hold a pointer. */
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

void thread_state_set_registers(struct thread_state *thread, const struct registers *registers);

/* For a thread of which only its system call is known. Its thread pointer stays 0. */
void thread_state_set_call(struct thread_state *thread, const struct thread_sleep *sleep);

/* Replaces the state with that of a caller further out. The registers are those that calls preserve. */
void thread_state_set_caller(struct thread_state *thread, uint64_t stack_pointer,
			     const uint64_t preserved[PRESERVED_REGISTER_COUNT]);

/* Takes the state as ptrace and core files give it. */
void thread_state_set_vectors(struct thread_state *thread, const void *state, size_t length);

/* The stub: code that we place in the target. Whenever the borrowed thread runs on without us, it comes through the
 * stub, which puts back all that we changed. On its way it makes system calls, and at those we take over. */
enum { STUB_MAGIC_BYTES = 8 };

/* In place of the address of a stack, for a stub that is never removed. Earlier releases used the next higher value. */
#define STUB_PERMANENT (UINT64_MAX - 1)

struct stub_code {
	char magic[STUB_MAGIC_BYTES];
	uint64_t stack; /* The stack that was mapped for it; the stub is in use while that exists. */
	uint8_t rest[STUB_BYTES - STUB_MAGIC_BYTES - sizeof(uint64_t)];
};

enum stub_place {
	STUB_RETURNED,         /* Functions return here, */
	STUB_ANNOUNCE,         /* or here, to send the thread a signal first. */
	STUB_ANNOUNCED,        /* The pc when that signal arrives. */
	STUB_PARKED,           /* The pc during the system call that follows a return. */
	STUB_SYSTEM_CALL,      /* Makes a system call and leaves; needs no stack. */
	STUB_SYSTEM_CALL_MADE, /* The pc during that call. */
	STUB_LEAVING,          /* The pc during the last system call, which restores the signal mask. */
	STUB_TRAP,             /* Stands in for a return address. */
	STUB_TRAPPED,          /* The pc during the system call that the trap makes. */
};

uint64_t stub_address(uint64_t stub, enum stub_place place);

/* A stub that ends by going on from `resume`, with the signal mask restored. */
void stub_code_build(struct stub_code *code, const struct registers *resume, uint64_t signal_mask);

/* A stub whose trap goes on to `return_address`. */
void stub_code_build_trap(struct stub_code *code, uint64_t return_address);

/* Turns the registers at STUB_TRAPPED into those that the thread would have had after a plain return. `stack` has
 * the words at its stack pointer. */
void registers_leave_trap(struct registers *registers, uint64_t return_address, const uint64_t stack[TRAP_SAVED_WORDS]);

/* A second stub completes a transfer, with one or two system calls. This is its state, on the thread's own stack. */
struct transfer_state {
	uint64_t done;                /* The result so far. */
	uint64_t first_bytes;         /* The second call is made only if the first returns this. */
	uint64_t second_arguments[2]; /* They replace the arguments after the descriptor. */
	struct system_call original;
	uint64_t return_address;
	/* What the arguments may point to. */
	struct iovec first_buffer;
	struct msghdr messages[2];
};

extern const struct stub_code transfer_stub_template;

/* Where that stub is, if the thread is in its system call. */
uint64_t registers_transfer_stub(const struct registers *registers);

/* Moves a thread from its own system call into that of the stub, and back. `struct transfer_state` belongs at the stack
 * pointer that the thread has in the stub. */
void registers_enter_transfer(struct registers *registers, uint64_t stub);
void registers_leave_transfer(struct registers *registers, const struct transfer_state *state);

/* What the stub undoes after a function returns. It lies at the top of our stack. */
struct stub_state {
	uint64_t return_address;
	int64_t fd_to_close;
	uint64_t errno_address, errno_value;
	uint64_t dlerror_address, dlerror_value;
	uint64_t vector_state, stack, stack_bytes;
	uint64_t saved[STUB_SAVED_WORDS];
};

void stub_state_save(struct stub_state *state, const struct registers *resume, const struct vector_state *vectors);

/* The address for a `struct stub_state` that ends at or below `top`, aligned for calls. */
uint64_t stub_state_address(uint64_t top);

/* For a thread outside any system call: it makes the call and leaves. */
void registers_prepare_first_call(struct registers *registers, uint64_t stub, const struct system_call *call);

/* For a thread that is entering a system call: it makes this one in its place, then runs the function with the same
 * arguments, if there is one, and comes to STUB_PARKED with the result. */
void registers_prepare_call(struct registers *registers, uint64_t stub, uint64_t state, const struct system_call *call,
			    uint64_t function);
void registers_prepare_announcement(struct registers *registers, pid_t inner_tid, int signal);
uint64_t registers_parked_result(const struct registers *registers);

/* For a thread outside any system call: it drops the function that it is in and comes to STUB_PARKED. */
void registers_prepare_abandon(struct registers *registers, uint64_t stub, uint64_t state);

struct returned_constant {
	uint64_t value;
	bool is_loaded; /* The function returns what is stored at that address. */
};

/* Whether the function whose code is at this address does nothing but return a constant. */
bool code_returns_constant(struct cursor code, uint64_t address, struct returned_constant *returned);
