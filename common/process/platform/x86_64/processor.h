/* The sizes and structures of x86-64. Only platform.h includes this. */
#pragma once

#include <elf.h>
#include <linux/audit.h>
#include <sys/user.h>

#define MACHINE_AUDIT_ARCH AUDIT_ARCH_X86_64 /* The architecture as seccomp filters see it. */

enum {
	MACHINE_ELF = EM_X86_64,
	PRESERVED_REGISTER_COUNT = 6,
	VECTOR_STATE_MAX_BYTES = 32768,
	STUB_BYTES = 320,
	STUB_FRAME_MAX_BYTES = 0,
	STUB_KEEPS_SLEEP = true,
	STUB_SAVED_WORDS = 10,
	TRAP_SAVED_WORDS = 3,
};

struct registers {
	struct user_regs_struct values;
};
