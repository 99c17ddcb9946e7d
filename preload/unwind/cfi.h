/* Reads a module's unwind tables (.eh_frame), which tell how to get from a place in a function to its caller. It takes
 * no lock, makes no system call, needs little stack, and reads nothing outside the module's segments. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/cursor.h"
#include "common/process/inferred_frame.h"
#include "preload/platform/image.h"

enum cfi_rule_type {
	CFI_SAME,
	CFI_UNDEFINED,
	CFI_AT_OFFSET, /* Saved at CFA + offset. */
	CFI_IS_OFFSET,
	CFI_IN_REGISTER, /* The register's value + offset. */
	CFI_AT_EXPRESSION,
	CFI_IS_EXPRESSION,
};

struct cfi_rule {
	uint8_t type, source_register;
	/* An expression is at `offset` from the row's `expressions`, and starts with its length. */
	int32_t offset;
};

/* The CFA is the stack pointer before the call. */
struct cfi_row {
	struct cfi_rule cfa, registers[REGISTER_COUNT];
	int32_t cfa_offset; /* It outlasts an expression for the CFA, as handwritten tables expect. */
};

struct cfi_frame {
	struct cfi_row row;
	const uint8_t *expressions;
	uintptr_t function_start, function_end;
	/* Runtimes also mark the frames where they switch stacks, since debuggers would stop there otherwise. */
	bool has_signal_mark;
	/* Room to work in. */
	struct cfi_row initial, remembered[4];
	struct inferred_frame inferred[LIBC_IS_MUSL];
};

/* Where a module's tables are. The names are those of struct elf_image. */
struct cfi_module {
	uintptr_t bias, segments, segment_count, unwind_header;
	uintptr_t first_entry; /* Only where there is no header, and only with musl. */
};

/* Fails where nothing describes `pc`, or what does cannot be understood. */
bool cfi_find(const struct cfi_module *module, uintptr_t pc, struct cfi_frame *frame);

/* The bytes from an address to the end of its segment. Empty unless that is readable and has all of `flags`. */
struct cursor cfi_segment_from(const struct cfi_module *module, uintptr_t address, unsigned flags);

struct cursor cfi_expression(const struct cfi_frame *frame, struct cfi_rule rule);

/* Signed LEB128. */
bool cfi_signed_varint(struct cursor *cur, int64_t *out);

/* A little-endian number of up to eight bytes. */
bool cfi_number(struct cursor *cur, size_t bytes, bool is_signed, uint64_t *out);
