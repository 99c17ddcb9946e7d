/* Reads from a module's .eh_frame, in the target's memory, how to get from a frame to its caller's.
 *
 * libunwind cannot serve here: before version 1.7 it gives up on functions that sign their return address. */
#pragma once

#include "common/process/remote/target.h"

enum { DWARF_SP = 31, DWARF_REGISTER_COUNT = 32 };

struct frame_rules {
	/* The caller's stack pointer is this register plus this offset. */
	uint64_t base_register;
	int64_t base_offset;
	uint64_t return_register;
	struct register_rule {
		enum { RULE_UNCHANGED, RULE_SAVED, RULE_MOVED, RULE_UNKNOWN } kind;
		int64_t where; /* An offset from the caller's stack pointer, or another register. */
	} registers[DWARF_REGISTER_COUNT];
	bool is_signed;
};

/* False where there is no table, or one that we do not understand. */
bool frame_rules_read(const struct target *target, const struct module *module, uint64_t place,
		      struct frame_rules *rules);
