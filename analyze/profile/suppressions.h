/* Leaks to leave out, in LeakSanitizer's format: one `leak:PATTERN` a line. Empty when zeroed. */
#pragma once

#include <stdbool.h>

#include "common/base/error.h"
#include "common/base/memory.h"

struct suppressions {
	ARRAY(char *) patterns;
};

void suppressions_deinit(struct suppressions *suppressions);
void suppressions_add(struct suppressions *suppressions, const char *pattern, size_t length);
void suppressions_add_builtin(struct suppressions *suppressions);

/* An error names the wrong line. */
bool suppressions_parse(struct suppressions *suppressions, const char *text, size_t length, struct error *err);
bool suppressions_read(struct suppressions *suppressions, const char *path, struct error *err);

/* A pattern matches anywhere in the text. `*` is any run of characters; `^` and `$` tie it to the ends. */
bool suppression_matches(const char *pattern, const char *text);
