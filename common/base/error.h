/* Errors travel up as a sentence for the user; only main() prints them. */
#pragma once

#include <stdbool.h>

struct error {
	char text[1024];
};

void error_set(struct error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Appends ": " and the text of errno. */
void error_set_errno(struct error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Puts context in front of an error that a callee set. */
void error_prefix(struct error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* For `return fail(err, ...)`. Macros, so that static analysis sees the false. */
#define fail(...) (error_set(__VA_ARGS__), false)
#define fail_errno(...) (error_set_errno(__VA_ARGS__), false)
#define fail_within(...) (error_prefix(__VA_ARGS__), false)
