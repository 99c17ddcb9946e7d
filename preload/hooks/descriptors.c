/* Keeps the program's hands off the FIFOs of --transport=fifo. To the program, their numbers are not open. */
#include "preload/transport/descriptors.h"

#include <errno.h>
#include <limits.h>

#include "preload/platform/hook.h"
#include "preload/platform/system.h"

static bool is_held(int number)
{
	return UNLIKELY(number > 0 && (number == descriptor_numbers[0] || number == descriptor_numbers[1]));
}

HOOK(HOOK_ANY, int, close, int number)
{
	if (!is_held(number) || !descriptors_still_has(number))
		return REAL(close)(number);
	errno = EBADF;
	return -1;
}

HOOK(HOOK_ANY, int, dup2, int from, int to)
{
	if (is_held(to))
		descriptors_vacate(to);
	return REAL(dup2)(from, to);
}

HOOK(HOOK_ANY, int, dup3, int from, int to, int flags)
{
	if (is_held(to))
		descriptors_vacate(to);
	return REAL(dup3)(from, to, flags);
}

HOOK(HOOK_ANY, int, close_range, unsigned first, unsigned last, int flags)
{
	unsigned held[] = { MIN(descriptor_numbers[0], descriptor_numbers[1]),
			    MAX(descriptor_numbers[0], descriptor_numbers[1]) };
	for (size_t i = 0; i < ARRAY_LENGTH(held); i++) {
		if (!held[i] || held[i] < first || held[i] > last || !descriptors_still_has((int)held[i]))
			continue;
		if (held[i] > first && REAL(close_range)(first, held[i] - 1, flags) != 0)
			return -1;
		if (held[i] == last)
			return 0;
		first = held[i] + 1;
	}
	return REAL(close_range)(first, last, flags);
}

HOOK(HOOK_ANY, void, closefrom, int first)
{
	if (!descriptor_numbers[0] || hook_close_range(MAX(first, 0), UINT_MAX, 0) != 0)
		REAL(closefrom)(first);
}
