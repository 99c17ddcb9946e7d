/* How to hook the entries of the allocators in one module. The collector works this out from the module's file, and
 * sends it after the welcome; the library only carries it out. WIRE_VERSION covers this file too.
 *
 * Addresses are those in the file. Offsets count from the start of the plan's code, which holds the trampolines. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum entry_action {
	ENTRY_ALLOCATES,
	ENTRY_RESIZES,
	ENTRY_RESIZES_IN_PLACE, /* It returns the block's real size, whether or not that has worked. */
	ENTRY_FREES,
	ENTRY_DESTROYS_HEAP,
};

enum {
	ENTRY_UNWRITTEN = 1,      /* The new block has no defined contents. */
	ENTRY_INDIRECT = 2,       /* `block` points to where the block is stored, and the result is 0 or an error. */
	ENTRY_FREES_IF_EMPTY = 4, /* A resize to no bytes frees the block. */
	ENTRY_FREES_ON_FAILURE = 8,
	ENTRY_PAGE_ALIGNED = 16,
	ENTRY_LOG2_ALIGNMENT = 32, /* `alignment` holds jemalloc's flags. */
	ENTRY_COPIES_TEXT = 64, /* The size is that of the new text. If `block` is given, that is used in its place. */
	ENTRY_TAKES_ANY_POINTER = 128,
	ENTRY_RETURNS_SIZE = 256, /* The result is a pair: the block, and how many bytes of it may be used. */
};

/* What an entry does with its arguments. They are numbered from 1, and 0 stands for none. A block that has neither a
 * size nor a text counts with its usable size. */
struct entry_shape {
	uint8_t action, op; /* An entry_action and a wire_op. */
	uint8_t block, size, count, alignment;
	uint16_t flags;
};

enum { ENTRY_MAX_ARGUMENTS = 6 };

static inline bool shape_is_like_malloc(struct entry_shape shape)
{
	return shape.action == ENTRY_ALLOCATES && shape.size == 1 && !shape.count && !shape.alignment &&
	       !(shape.flags & ~ENTRY_UNWRITTEN);
}

static inline bool shape_is_like_free(struct entry_shape shape)
{
	return shape.action == ENTRY_FREES && shape.block == 1 && !shape.flags;
}

/* Bytes to store in the module's code, at once. */
struct plan_write {
	uint64_t address;
	uint8_t length;     /* 0 for no write. */
	bool leads_to_plan; /* The bytes are a jump whose displacement leads into the plan's code. */
	uint8_t bytes[6];
};

struct plan_entry {
	uint64_t address;
	uint64_t checksum; /* Of the entry's first bytes, plus that of the bytes under the relay. */
	uint32_t checked_bytes;
	uint32_t cells; /* The offset of a struct plan_cells. */
	uint32_t real;  /* The offset of code that does what the entry did. */
	struct entry_shape shape;
	bool keeps_registers;  /* It may have any arguments, and callers that count on it to leave registers alone. */
	bool needs_one_thread; /* The jump takes the place of several instructions. */
	bool moves_call;       /* The trampoline imitates a call, which a shadow stack forbids. */
	/* The jump that diverts the entry. A short one goes by way of the relay, which lies in padding. */
	struct plan_write relay, jump;
};

/* The library fills these in. The trampoline passes the first to the second. */
struct plan_cells {
	uint64_t hook, handler;
};

/* The unwind rules of the trampolines: from `offset` on, the frame is as it is at `address`. */
struct plan_origin {
	uint64_t offset, address;
};

struct plan_range {
	uint64_t start, end;
};

/* Its entries, origins, ranges, fixups and code follow. Displacements are right for code at address 0, and each fixup
 * is the offset of one that leads into the module. The ranges, in rising order, are the allocator's own code. */
struct plan {
	uint64_t bytes;       /* A multiple of 8. */
	uint64_t module;      /* Its position in the greeting's list. */
	uint64_t usable_size; /* The address of malloc_usable_size, or 0. */
	/* The mapping of the module's code, at its addresses in the process, if all of it may be made writable. */
	struct plan_range code_mapping;
	uint32_t entry_count, origin_count, range_count, fixup_count, code_bytes;
	bool checks_itself; /* The program would notice changes to its code while it starts. */
};

static inline const struct plan_entry *plan_entries(const struct plan *plan)
{
	return (const struct plan_entry *)(plan + 1);
}

static inline const struct plan_origin *plan_origins(const struct plan *plan)
{
	return (const struct plan_origin *)(plan_entries(plan) + plan->entry_count);
}

static inline const struct plan_range *plan_ranges(const struct plan *plan)
{
	return (const struct plan_range *)(plan_origins(plan) + plan->origin_count);
}

static inline const uint32_t *plan_fixups(const struct plan *plan)
{
	return (const uint32_t *)(plan_ranges(plan) + plan->range_count);
}

static inline const uint8_t *plan_code(const struct plan *plan)
{
	return (const uint8_t *)(plan_fixups(plan) + plan->fixup_count);
}

static inline uint64_t plan_checksum(const uint8_t *bytes, size_t length)
{
	uint64_t sum = 0;
	for (size_t i = 0; i < length; i++)
		sum = (sum + bytes[i] + 1) * 0x9e3779b97f4a7c15;
	return sum;
}
