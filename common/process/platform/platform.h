/* All that stopping, borrowing and scanning a thread needs to know about the processor and the C library. Each of
 * those has a folder here, and no other code names a register or an instruction. The C library's heap is a subject of
 * its own, in common/heap/glibc. */
#pragma once

#include <stdint.h>
#include <sys/socket.h>

#include "common/base/cursor.h"
#include "common/process/platform/glibc/descriptor.h"
#include "common/process/platform/glibc/libc.h"
#include "common/process/platform/musl/libc.h"
#include "common/process/thread_state.h"
#include "common/process/threads.h"

#ifdef __x86_64__
#include "common/process/platform/x86_64/processor.h"
#else
#include "common/process/platform/aarch64/processor.h"
#endif

/* The smallest page. Memory is read in this unit, whatever size the process's pages have. */
enum { MACHINE_PAGE_BYTES = 4096 };

/* These give the kernel's own view. remote/tracee.h completes it, and keeps it consistent. */
bool registers_read(pid_t tid, struct registers *registers);
bool registers_write(pid_t tid, const struct registers *registers);

uint64_t registers_pc(const struct registers *registers);
uint64_t registers_sp(const struct registers *registers);
uint64_t registers_thread_pointer(const struct registers *registers);

/* The register in which a call leaves its return address, where there is one. */
uint64_t registers_link(const struct registers *registers);
void registers_set_link(struct registers *registers, uint64_t address);

/* The system call that the thread stopped in or just after. */
struct system_call registers_call(const struct registers *registers);
void registers_set_call(struct registers *registers, const struct system_call *call);
long registers_result(const struct registers *registers);
void registers_set_result(struct registers *registers, long result);

/* Moves back to before the interrupted system call, so that it is made again as `number`. */
void registers_rewind(struct registers *registers, long number);

/* False while a stopped thread has state that a call of a function would destroy, or that the stub cannot restore. */
bool machine_state_allows_calls(pid_t tid);

/* The system calls of this processor that wait for input or events, and only for that. */
bool machine_call_waits_for_events(long number);

/* Vector and floating-point state. */
struct vector_state {
	size_t length;
	uint8_t bytes[VECTOR_STATE_MAX_BYTES];
};

bool vector_state_read(pid_t tid, struct vector_state *state);
bool vector_state_write(pid_t tid, const struct vector_state *state);

/* Sets what functions may assume on entry, such as masked exceptions and an empty x87 stack. */
bool vector_state_reset(pid_t tid);

/* Puts back what the stub has not, in a thread that we take out of it at STUB_LEAVING. */
bool vector_state_finish_restoring(pid_t tid, const struct vector_state *state);

void thread_state_set_registers(struct thread_state *thread, const struct registers *registers);

/* For a thread of which only its system call is known. Its thread pointer stays 0. */
void thread_state_set_call(struct thread_state *thread, const struct thread_sleep *sleep);

void thread_state_set_vectors(struct thread_state *thread, const struct vector_state *state);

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
	STUB_LEAVING,          /* The pc during the last system call before the program has its signal mask back. */
	STUB_TRAP,             /* Stands in for a return address. */
	STUB_TRAPPED,          /* The pc during the system call that the trap makes. */
};

uint64_t stub_address(uint64_t stub, enum stub_place place);

/* A stub that ends by going on from `resume`, with the signal mask restored. */
void stub_code_build(struct stub_code *code, const struct registers *resume, uint64_t signal_mask);

/* What the stub needs in memory from its first instruction on. It may be empty. The caller chooses the address. */
struct stub_frame {
	uint64_t address;
	size_t length;
	uint8_t bytes[STUB_FRAME_MAX_BYTES + 1];
};

bool stub_frame_build(struct stub_frame *frame, const struct registers *resume, const struct vector_state *vectors,
		      uint64_t signal_mask);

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

/* False if a stub at this address could not reach the place to return to. */
bool stub_code_build_transfer(struct stub_code *code, uint64_t stub, uint64_t return_address);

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

void stub_state_save(struct stub_state *state, const struct registers *resume, const struct vector_state *vectors,
		     const struct stub_frame *frame);

/* The address for a `struct stub_state` that ends at or below `top`, aligned for calls. */
uint64_t stub_state_address(uint64_t top);

/* For a thread outside any system call: it makes the call and leaves. */
void registers_prepare_first_call(struct registers *registers, uint64_t stub, const struct stub_frame *frame,
				  const struct system_call *call);

/* For a thread that is entering a system call in the stub: it runs the function with the call's arguments, or without a
 * function makes the call, and comes to STUB_PARKED with the result. With a function, the call must be harmless. */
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
