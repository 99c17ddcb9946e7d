/* The fast reading of `+` and `-` records, which are nearly all of a recording. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "common/base/macros.h"

struct event {
	uint64_t kind; /* UINT64_MAX if the record is malformed. */
	bool marked_temporary;
};

/* The value of a hex digit plus 1, or 0. */
extern const uint8_t event_digits[256];

/* Reads the event at `line` and returns the next line. The newline before `end` stops every scan. */
ALWAYS_INLINE const uint8_t *event_parse(const uint8_t *line, const uint8_t *end, struct event *event)
{
	*event = (struct event){ .kind = UINT64_MAX };
	const uint8_t *pos = line + 1;
	if (LIKELY(*pos == ' ' && event_digits[pos[1]])) {
		uint64_t kind = event_digits[pos[1]] - 1;
		for (pos += 2; event_digits[*pos]; pos++)
			kind = kind * 16 + event_digits[*pos] - 1;
		if (LIKELY(pos - line <= 18 && (*pos == '\n' || *pos == ' ')))
			event->kind = kind;
	}
	if (LIKELY(*pos == '\n'))
		return pos + 1;
	event->marked_temporary = pos[1] == '1' && (pos[2] == '\n' || pos[2] == ' ');
	if (LIKELY(event->marked_temporary && pos[2] == '\n'))
		return pos + 3;
	return (const uint8_t *)memchr(pos, '\n', end - pos) + 1;
}
