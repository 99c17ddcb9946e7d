/* The few instructions of AArch64 that matter here: those that branch, and those that depend on their own address.
 * Each is one aligned word, so no decoding library is needed. */
#pragma once

#include "common/allocators/platform/platform.h"

enum { INSTRUCTION_BYTES = 4, ADRP_PAGE_BYTES = 4096, ZERO_REGISTER = 31 };

enum form {
	FORM_OTHER, /* It does the same at any address. */
	FORM_B,
	FORM_BL,
	FORM_B_COND,
	FORM_CBZ, /* Or cbnz. */
	FORM_TBZ, /* Or tbnz. */
	FORM_COMPARE_AND_BRANCH,
	FORM_BR, /* These three include the forms that authenticate their pointer. */
	FORM_BLR,
	FORM_RET,
	FORM_ADR,
	FORM_ADRP,
	FORM_LOAD_LITERAL,
	FORM_ADD,  /* Of 64 bits, with a constant below 4096. */
	FORM_LOAD, /* Of 64 bits, from a register plus a constant. */
	FORM_MOVE, /* Of 64 bits, between registers. */
	FORM_NOP,
	FORM_BTI,
	FORM_SIGN,         /* paciasp or pacibsp. Like bti, it is a place where an indirect call may land. */
	FORM_SIGN_WITH_PC, /* The signature depends on where this instruction, or the next, lies. */
	FORM_SYSTEM_CALL,
	FORM_TRAP,
};

struct word {
	uint32_t bits;
	enum form form;
	uint64_t address;
	uint64_t target; /* Where it branches, or the address that it takes or loads from. Else its constant, or 0. */
	unsigned destination, source; /* Registers, in the forms that have them. */
};

bool word_read(const struct elf_file *file, uint64_t address, struct word *word);
struct word word_decode(uint32_t bits, uint64_t address);
