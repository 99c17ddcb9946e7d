/* Leaks to leave out, in LeakSanitizer's format: one `leak:PATTERN` a line. Empty when zeroed. */
#pragma once

#include <stdbool.h>

#include "common/base/error.h"
#include "common/base/memory.h"

/* libstdc++'s reserve for throwing when memory is out. It also applies where that function has no name. */
#define EXCEPTION_POOL_PATTERN "^_GLOBAL__sub_I_eh_alloc.cc$"

struct suppressions {
	ARRAY(char *) patterns;
	ARRAY(char *) warnings; /* A sentence for each file with lines that were ignored. */
};

void suppressions_deinit(struct suppressions *suppressions);
void suppressions_add(struct suppressions *suppressions, const char *pattern, size_t length);
void suppressions_add_builtin(struct suppressions *suppressions);

/* Returns false for a line that is not a rule, a comment or empty. */
bool suppressions_add_line(struct suppressions *suppressions, const char *text, size_t length);

/* The path is for the warning. */
void suppressions_parse(struct suppressions *suppressions, const char *text, size_t length, const char *path);
bool suppressions_read(struct suppressions *suppressions, const char *path, struct error *err);

/* A pattern matches anywhere in the text. `*` is any run of characters; `^` and `$` tie it to the ends. */
bool suppression_matches(const char *pattern, const char *text);
