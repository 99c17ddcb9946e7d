/* Names and paths come from other programs, so they are written in ways that keep them text. */
#pragma once

#include <stddef.h>
#include <stdio.h>

/* The length of the well-formed UTF-8 character at `text`, or 0 if there is none. */
size_t utf8_character_length(const char *text, size_t available);

/* A copy with control characters and invalid UTF-8 as \xNN. The caller frees it. */
char *escape_for_terminal(const char *text);

/* A quoted JSON string, also safe inside an HTML script element. Invalid UTF-8 becomes U+FFFD. */
void write_json_string(FILE *out, const char *text);

/* The text as one word for a shell, quoted only where needed. The caller frees it. */
char *escape_for_shell(const char *text);
