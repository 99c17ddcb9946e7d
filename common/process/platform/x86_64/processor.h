/* The sizes and structures of x86-64. Only platform.h includes this. */
#pragma once

#include <elf.h>
#include <linux/audit.h>
#include <sys/user.h>

#define MACHINE_ADDRESS_LIMIT (UINT64_C(1) << 57)
#define MACHINE_AUDIT_ARCH AUDIT_ARCH_X86_64 /* The architecture as seccomp filters see it. */

enum {
	MACHINE_PAGE_BYTES = 4096,
	MACHINE_ELF = EM_X86_64,
	MACHINE_VECTOR_NOTE = NT_X86_XSTATE,
	RED_ZONE_BYTES = 128, /* A function may keep data this far below the stack pointer. */
	GENERAL_REGISTER_COUNT = 17,
	PRESERVED_REGISTER_COUNT = 6,
	VECTOR_STATE_MAX_BYTES = 32768,
	VECTOR_STATE_WORDS = 2688 / 8, /* The XSAVE area up to the end of the AVX-512 registers. */
	STUB_BYTES = 320,
	STUB_SAVED_WORDS = 10,
	TRAP_SAVED_WORDS = 3,
};

struct registers {
	struct user_regs_struct values;
};
