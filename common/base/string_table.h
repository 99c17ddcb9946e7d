/* Gives each distinct string an id, counting from 1. Empty when zeroed; not thread-safe. */
#pragma once

#include <stdint.h>

#include "common/base/memory.h"
#include "common/base/pair_map.h"

struct string_table_entry {
	char *text;
	size_t length;
};

struct string_table {
	ARRAY(struct string_table_entry) strings;
	struct pair_map ids;
};

void string_table_deinit(struct string_table *table);

/* Copies the text if it is new. */
uint32_t string_table_intern(struct string_table *table, const char *text, size_t length);

/* Returns 0 for a string that is absent. */
uint32_t string_table_find(const struct string_table *table, const char *text, size_t length);

/* NUL-terminated and valid until the table is released. Id 0 is the empty string. */
static inline const char *string_table_text(const struct string_table *table, uint32_t id)
{
	return id ? table->strings.items[id - 1].text : "";
}
