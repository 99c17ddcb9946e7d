#include "tests/memory_model/races.h"

#include <stdlib.h>

#include "common/base/macros.h"
#include "tests/memory_model/search.h"

enum { TABLE_BITS = 16, MAX_WORDS = 1 << (TABLE_BITS - 1), WORD_BYTES = 8 };

static struct word {
	uintptr_t address;
	struct word **slot;
	uint32_t latest[WORD_BYTES][MODEL_THREADS][ACCESS_KINDS];
} words[MAX_WORDS], *table[1 << TABLE_BITS];

static struct {
	uintptr_t start, bytes;
} unmapped[64];

static size_t word_count, unmapped_count;

void races_reset(void)
{
	for (; word_count; word_count--)
		*words[word_count - 1].slot = NULL;
	unmapped_count = 0;
}

static struct word *find_word(uintptr_t address)
{
	size_t slot = address * 0x9e3779b97f4a7c15 >> (64 - TABLE_BITS);
	while (table[slot] && table[slot]->address != address)
		slot = (slot + 1) % ARRAY_LENGTH(table);
	if (table[slot])
		return table[slot];
	if (word_count == MAX_WORDS)
		abort();
	words[word_count] = (struct word){ address, .slot = &table[slot] };
	return table[slot] = &words[word_count++];
}

static void check_byte(const struct word *word, size_t byte, unsigned kind, const uint32_t *before)
{
	for (int thread = 0; thread < MODEL_THREADS; thread++)
		for (unsigned other = 0; thread != search_thread && other < ACCESS_KINDS; other++)
			if (word->latest[byte][thread][other] > before[thread] && ((kind | other) & ACCESS_WRITES) &&
			    !(kind & other & ACCESS_IS_ATOMIC))
				model_fail("a data race");
}

void races_note(const void *address, size_t bytes, unsigned kind, const uint32_t before[MODEL_THREADS])
{
	for (size_t i = 0; i < unmapped_count; i++)
		if ((uintptr_t)address - unmapped[i].start < unmapped[i].bytes)
			model_fail("an access to unmapped memory");
	struct word *word = NULL;
	for (uintptr_t at = (uintptr_t)address; at < (uintptr_t)address + bytes; at++) {
		if (!word || at % WORD_BYTES == 0)
			word = find_word(at - at % WORD_BYTES);
		check_byte(word, at % WORD_BYTES, kind, before);
		word->latest[at % WORD_BYTES][search_thread][kind] = before[search_thread];
	}
}

void races_note_giving_back(const void *address, size_t bytes, bool unmaps, const uint32_t before[MODEL_THREADS])
{
	for (const struct word *word = words; word < words + word_count; word++)
		for (size_t byte = 0; word->address - (uintptr_t)address < bytes && byte < WORD_BYTES; byte++)
			check_byte(word, byte, ACCESS_WRITES, before);
	if (!unmaps)
		return;
	if (unmapped_count == ARRAY_LENGTH(unmapped))
		abort();
	unmapped[unmapped_count].start = (uintptr_t)address;
	unmapped[unmapped_count++].bytes = bytes;
}
