/* Evaluates the DWARF expressions of unwind tables. */
#pragma once

#include "common/base/cursor.h"
#include "preload/unwind/stack_reader.h"

enum { EXPRESSION_DEREF = 0x06, EXPRESSION_BREG0 = 0x70 };

/* The expression starts with `cfa` on its stack. Fails on an unreadable address or an operation that is not known. */
bool expression_evaluate(struct cursor code, const uintptr_t registers[REGISTER_COUNT], uintptr_t cfa,
			 struct stack_reader *reader, uintptr_t *result);
