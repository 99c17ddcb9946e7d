/* Confirms that an earlier result still holds, by comparing the words that it was read from. */
#pragma once

#include <stdint.h>

#include "common/base/macros.h"

/* A slot and what it held. */
struct word_check {
	const uintptr_t *slot;
	uintptr_t value;
};

/* Runs checks from this one towards the start of their list, which begins with one that always fails. Returns the first
 * that does, and reads no slot beyond it. */
ALWAYS_INLINE const struct word_check *word_check_find_failing(const struct word_check *check)
{
	for (;; check -= 4) {
#pragma GCC unroll 4
		for (int i = 0; i < 4; i++)
			if (UNLIKELY(*check[-i].slot != check[-i].value))
				return check - i;
	}
}
