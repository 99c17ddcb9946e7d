/* Writes JSON, and minds its commas and line breaks. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct json_writer {
	FILE *file;       /* With NULL, nothing is written. */
	int spread_depth; /* Containers down to this depth have a line for each member. */
	int depth;
	bool has_member; /* Of the innermost container. */
};

/* Keys are not escaped, and are NULL inside an array and at the top. The bracket is '{' or '[', then its partner. */
void json_open(struct json_writer *json, const char *key, char bracket);
void json_close(struct json_writer *json, char bracket);

void json_unsigned(struct json_writer *json, const char *key, uint64_t value);
void json_signed(struct json_writer *json, const char *key, int64_t value);
void json_decimal(struct json_writer *json, const char *key, double value, int decimals);
void json_bool(struct json_writer *json, const char *key, bool value);
void json_text(struct json_writer *json, const char *key, const char *text);

/* A string in hex, or null for 0. */
void json_address(struct json_writer *json, const char *key, uint64_t address);
