/* Evaluates the DWARF expressions of unwind tables. */
#pragma once

#include "common/base/cursor.h"
#include "preload/unwind/stack_reader.h"

/* The expression starts with `cfa` on its stack. Fails on an unreadable address or an operation that is not known. */
bool expression_evaluate(struct cursor code, const uintptr_t registers[REGISTER_COUNT], uintptr_t cfa,
			 struct stack_reader *reader, uintptr_t *result);

/* Matches `register + offset`. */
bool expression_is_address(struct cursor code, unsigned register_number, int64_t *offset);

/* Matches `*(register + offset) + addend`. */
bool expression_is_load(struct cursor code, unsigned register_number, int64_t *offset, uint64_t *addend);
