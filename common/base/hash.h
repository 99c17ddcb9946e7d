/* 64-bit hashes that are the same in every run. They tell things apart, but do not resist a deliberate collision. */
#pragma once

#include <stdint.h>
#include <string.h>

#include "common/base/macros.h"

/* Each mixes its second argument into the first. */
static inline uint64_t hash_number(uint64_t hash, uint64_t number)
{
	hash = (hash ^ hash >> 31) * 0xbf58476d1ce4e5b9 + number + 1;
	hash = (hash ^ hash >> 29) * 0x94d049bb133111eb;
	return hash ^ hash >> 32;
}

static inline uint64_t hash_text(uint64_t hash, const char *text)
{
	size_t length = strlen(text);
	for (size_t done = 0; done < length; done += sizeof hash) {
		uint64_t word = 0;
		memcpy(&word, text + done, MIN(length - done, sizeof word));
		hash = hash_number(hash, word);
	}
	return hash_number(hash, length);
}
