/* Splits the name that a runtime has given to generated code into the parts of a frame. Marks of the compiler's tier
 * are dropped, so that all versions of one function are one frame. */
#pragma once

#include "common/base/cursor.h"

/* The texts borrow from the name. */
struct code_name {
	const char *module; /* One of the FILE_MODULE names. */
	struct cursor function, file;
	uint32_t line; /* Where the function begins, or 0. */
};

/* In a Java virtual machine, all that is not a method is the machine's own. */
struct code_name code_name_parse(const char *name, bool is_jvm);
