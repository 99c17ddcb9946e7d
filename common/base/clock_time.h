/* Dates and times of day, as people read and type them. They are local unless they carry a zone. */
#pragma once

#include <stddef.h>

#include "common/base/error.h"
#include "common/base/units.h"

/* What a text says. It may fit many moments: "03:00" fits one on every day. */
struct clock_time {
	int year, month, day, weekday; /* As people count them, with Sunday as 7. Each is 0 if it was left out. */
	int ms_of_day;
	bool has_zone;
	int zone_seconds;   /* East of UTC. */
	char local_zone[8]; /* "CEST", which tells the two passes of a repeated hour apart; or "". */
};

enum clock_syntax { CLOCK_VALID, CLOCK_INVALID, CLOCK_OTHER_TEXT };

/* "2027-01-05 03:00", "2027-01-05T02:00:30Z", "Jan 5 3am", "yesterday 15:30", "tue 03:00", "03:00 +01:00",
 * "10m ago", "@1799114400". Sets the error for CLOCK_INVALID only. */
enum clock_syntax clock_time_parse(const char *text, struct clock_time *time, struct error *err);

/* Finds the moments from `first_unix_ms` to `last_unix_ms` that fit, in order, and stops at `limit` of them. */
size_t clock_time_find(const struct clock_time *time, uint64_t first_unix_ms, uint64_t last_unix_ms, uint64_t *found,
		       size_t limit);

/* "2027-01-05 03:00:00 CET", which clock_time_parse() takes back. */
struct figure format_clock_time(uint64_t unix_ms);

/* The local time in a format of strftime(). */
struct figure format_clock_time_as(const char *format, uint64_t unix_ms);
