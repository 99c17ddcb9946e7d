/* The sizes and structures of AArch64. Only platform.h includes this. */
#pragma once

#include <elf.h>
#include <linux/audit.h>
#include <sys/user.h>

#define MACHINE_AUDIT_ARCH AUDIT_ARCH_AARCH64 /* The architecture as seccomp filters see it. */

enum {
	MACHINE_ELF = EM_AARCH64,
	PRESERVED_REGISTER_COUNT = 11,
	VECTOR_STATE_MAX_BYTES = 16384,
	STUB_BYTES = 192,
	STUB_FRAME_MAX_BYTES = 4688,
	STUB_KEEPS_SLEEP = false, /* rt_sigreturn has the kernel forget how much of a sleep was left. */
	STUB_SAVED_WORDS = 1,
	TRAP_SAVED_WORDS = 2,
	INSTRUCTION_BYTES = 4,
	FRAME_POINTER = 29,
	LINK_REGISTER = 30,
};

#define SYSTEM_CALL_INSTRUCTION 0xd4000001U

/* A thread in a system call is described as after its `svc`, with the result in x0. */
struct registers {
	struct user_regs_struct values;
	uint64_t thread_pointer;
	long call;               /* Negative if it is in none. */
	uint64_t first_argument; /* The result has replaced it in x0. */
};

bool register_set_read(pid_t tid, int type, void *bytes, size_t *length);
bool register_set_write(pid_t tid, int type, const void *bytes, size_t length);
