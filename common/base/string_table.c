#include "common/base/string_table.h"

#include <stdlib.h>
#include <string.h>

void string_table_deinit(struct string_table *table)
{
	for (size_t i = 0; i < table->strings.count; i++)
		free(table->strings.items[i].text);
	free(table->strings.items);
	pair_map_deinit(&table->ids);
	*table = (struct string_table){ 0 };
}

static uint64_t hash_text(const char *text, size_t length)
{
	uint64_t hash = length;
	for (size_t done = 0; done < length; done += sizeof hash) {
		uint64_t word = 0;
		/* A copy of constant length is one load. */
		if (length >= sizeof word)
			memcpy(&word, text + MIN(done, length - sizeof word), sizeof word);
		else
			memcpy(&word, text, length);
		hash = (hash ^ word) * 0xff51afd7ed558ccd;
		hash ^= hash >> 29;
	}
	return hash;
}

/* Strings with one hash are told apart by their rank. On a miss, `rank` is the first that is free. */
static uint32_t find(const struct string_table *table, const char *text, size_t length, uint64_t hash, uint32_t *rank)
{
	for (*rank = 0;; ++*rank) {
		uint32_t id = pair_map_get(&table->ids, hash, *rank);
		if (!id)
			return 0;
		const struct string_table_entry *known = &table->strings.items[id - 1];
		if (known->length == length && (!length || memcmp(known->text, text, length) == 0))
			return id;
	}
}

uint32_t string_table_find(const struct string_table *table, const char *text, size_t length)
{
	uint32_t rank;
	return find(table, text, length, hash_text(text, length), &rank);
}

uint32_t string_table_intern(struct string_table *table, const char *text, size_t length)
{
	uint64_t hash = hash_text(text, length);
	uint32_t rank, id = find(table, text, length, hash, &rank);
	if (id)
		return id;
	char *copy = must_calloc(length + 1, 1);
	if (length)
		memcpy(copy, text, length);
	*ARRAY_APPEND(&table->strings) = (struct string_table_entry){ copy, length };
	pair_map_set(&table->ids, hash, rank, table->strings.count);
	return table->strings.count;
}
