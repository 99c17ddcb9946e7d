/* All that hooking a function at its entry needs to know about the processor. Each processor has a folder here. */
#pragma once

#include "common/allocators/module_code.h"
#include "common/base/buffer.h"
#include "common/base/error.h"
#include "common/base/memory.h"
#include "common/protocol/entry_plan.h"

enum flow {
	FLOW_ON,
	FLOW_PADDING,
	FLOW_BRANCH, /* To `target`, or on. */
	FLOW_JUMP,
	FLOW_CALL,
	/* Through a pointer. Unless it is 0, `target` is the address of that pointer. */
	FLOW_INDIRECT_JUMP,
	FLOW_INDIRECT_CALL,
	FLOW_END, /* A return or a trap. */
};

struct instruction {
	uint64_t address, end, target;
	enum flow flow;
};

static inline bool flow_goes_on(enum flow flow)
{
	return flow != FLOW_JUMP && flow != FLOW_INDIRECT_JUMP && flow != FLOW_END;
}

/* Call before any of the rest. Thread-safe. */
bool decoder_load(struct error *err);

bool instruction_decode(const struct elf_file *file, uint64_t address, struct instruction *instruction);

/* Whether some instruction outside the ranges may call this address or take it. */
bool code_refers_to(const struct elf_file *file, uint64_t address, const struct ranges *except);

/* What is known of a function's body. */
struct function_body {
	uint64_t start, end;
	ARRAY(struct instruction) branches; /* Its direct jumps. */
	ARRAY(struct plan_range) padding;   /* Bytes in it and around it that never run. */
};

/* The parts of a plan that grow with each entry. Empty when zeroed. */
struct trampolines {
	struct buffer code;
	ARRAY(uint32_t) fixups;
	ARRAY(struct plan_origin) origins;
	ARRAY(struct plan_range) taken; /* The module's bytes that are spoken for. */
};

/* Adds a trampoline for an entry whose address, shape and `keeps_registers` are set, and fills in the rest. If that
 * cannot be done, the error completes "NAME ...". */
bool trampoline_add(struct trampolines *trampolines, const struct elf_file *file, const struct function_body *body,
		    struct plan_entry *entry, struct error *err);
