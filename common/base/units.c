#include "common/base/units.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

static const char size_prefixes[] = "kMGTPE";

struct figure format_bytes(int64_t bytes)
{
	struct figure figure;
	if (bytes > -1000 && bytes < 1000) {
		snprintf(figure.text, sizeof figure.text, "%d B", (int)bytes);
		return figure;
	}
	double value = (double)bytes / 1000;
	const char *prefix = size_prefixes;
	for (; fabs(value) >= 999.5; prefix++)
		value /= 1000;
	int decimals = fabs(value) < 9.995 ? 2 : fabs(value) < 99.95;
	snprintf(figure.text, sizeof figure.text, "%.*f %cB", decimals, value, *prefix);
	return figure;
}

struct figure format_count(int64_t count)
{
	char digits[24];
	int length = snprintf(digits, sizeof digits, "%" PRId64, count);
	struct figure figure = { "" };
	char *out = figure.text;
	for (int i = 0; i < length; i++) {
		if (i > (count < 0) && (length - i) % 3 == 0)
			*out++ = ',';
		*out++ = digits[i];
	}
	return figure;
}

struct amount format_amount(uint64_t count, const char *noun)
{
	struct amount amount;
	snprintf(amount.text, sizeof amount.text, "%s %s%s", format_count((int64_t)count).text, noun,
		 count == 1 ? "" : "s");
	return amount;
}

struct figure format_duration(uint64_t ms)
{
	struct figure figure;
	uint64_t seconds = ms / 1000, minutes = seconds / 60;
	if (seconds == 0)
		snprintf(figure.text, sizeof figure.text, "%d ms", (int)ms);
	else if (minutes == 0)
		snprintf(figure.text, sizeof figure.text, "%.2f s", (double)ms / 1000);
	else if (minutes < 60)
		snprintf(figure.text, sizeof figure.text, "%dm%02ds", (int)minutes, (int)(seconds % 60));
	else
		snprintf(figure.text, sizeof figure.text, "%" PRIu64 "h%02dm", minutes / 60, (int)(minutes % 60));
	return figure;
}

/* Plain decimals only: strtod alone would also take signs, hex, "inf" and "nan". */
static bool take_number(const char **text, double *value)
{
	const char *start = *text + strspn(*text, " ");
	char *end;
	*value = strtod(start, &end);
	if (end == start || end != start + strspn(start, "0123456789."))
		return false;
	*text = end + strspn(end, " ");
	return true;
}

static bool round_to_integer(double value, uint64_t *out)
{
	if (value >= 0x1p63)
		return false;
	*out = llround(value);
	return true;
}

bool parse_number(const char *text, uint64_t *number)
{
	char *end;
	errno = 0;
	*number = strtoull(text, &end, 10);
	return isdigit((unsigned char)*text) && !*end && !errno;
}

bool parse_bytes(const char *text, uint64_t *bytes)
{
	double value;
	if (!take_number(&text, &value))
		return false;
	for (int i = 0; size_prefixes[i]; i++) {
		if (tolower((unsigned char)*text) != tolower(size_prefixes[i]))
			continue;
		bool binary = tolower((unsigned char)text[1]) == 'i';
		value *= pow(binary ? 1024 : 1000, i + 1);
		text += 1 + binary;
		break;
	}
	text += tolower((unsigned char)*text) == 'b';
	return !text[strspn(text, " ")] && round_to_integer(value, bytes);
}

bool parse_duration(const char *text, uint64_t *ms)
{
	static const struct {
		const char *name;
		double ms;
	} units[] = { { "ms", 1 },   { "s", 1e3 },   { "min", 6e4 }, { "m", 6e4 },
		      { "h", 36e5 }, { "d", 864e5 }, { "", 1e3 } };
	double total = 0;
	do {
		double value;
		if (!take_number(&text, &value))
			return false;
		size_t unit = 0;
		while (strncasecmp(text, units[unit].name, strlen(units[unit].name)) != 0)
			unit++;
		if (!units[unit].name[0] && *text)
			return false;
		text += strlen(units[unit].name);
		total += value * units[unit].ms;
	} while (*text);
	return round_to_integer(total, ms);
}

static uint64_t read_clock_ns(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

uint64_t thread_time_ns(void)
{
	return read_clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

uint64_t monotonic_ns(void)
{
	return read_clock_ns(CLOCK_MONOTONIC);
}

uint64_t monotonic_ms(void)
{
	return monotonic_ns() / 1000000;
}

uint64_t unix_time_ms(void)
{
	return read_clock_ns(CLOCK_REALTIME) / 1000000;
}
