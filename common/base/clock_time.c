#include "common/base/clock_time.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "common/base/cleanup.h"
#include "common/base/macros.h"
#include "common/base/memory.h"

enum { MINUTE_MS = 60 * 1000, HOUR_MS = 60 * MINUTE_MS, DAY_MS = 24 * HOUR_MS, DAY_SECONDS = DAY_MS / 1000 };
enum { FIRST_YEAR = 1970, LAST_YEAR = 2500, TM_YEAR_BASE = 1900 };

struct parser {
	const char *pos;
	struct clock_time time;
	int days_ago;
	bool has_time, has_relative_day;
	const char *fault; /* Of a text that is surely meant as a time. */
};

/* Each take_ function leaves the position unchanged if it fails. */
static bool take_digits(const char **pos, size_t fewest, size_t most, int *value)
{
	size_t count = strspn(*pos, "0123456789");
	if (count < fewest)
		return false;
	*value = 0;
	for (count = MIN(count, most); count; count--)
		*value = *value * 10 + *(*pos)++ - '0';
	return true;
}

static bool take_one_of(const char **pos, const char *characters)
{
	bool found = **pos && strchr(characters, **pos);
	*pos += found;
	return found;
}

/* Takes the word, or at least its first `fewest` letters. */
static bool take_word(const char **pos, const char *word, size_t fewest)
{
	size_t length = 0;
	while (isalpha((unsigned char)(*pos)[length]))
		length++;
	if (length < fewest || strncasecmp(*pos, word, length) != 0)
		return false;
	*pos += length;
	return true;
}

static void set_time(struct parser *parser, int hour, int minute, int second, int ms)
{
	if (hour > 23 || minute > 59 || second > 59)
		parser->fault = "there is no such time of day";
	parser->time.ms_of_day = hour * HOUR_MS + minute * MINUTE_MS + second * 1000 + ms;
	parser->has_time = true;
}

static int take_fraction_ms(const char **pos)
{
	int ms = 0;
	if (**pos != '.' || !isdigit((unsigned char)(*pos)[1]))
		return 0;
	for (int scale = 100; isdigit((unsigned char)*++*pos); scale /= 10)
		ms += (**pos - '0') * scale;
	return ms;
}

/* "20270105T030000.123", as in the names of rotated files. */
static bool take_compact(struct parser *parser)
{
	const char *pos = parser->pos;
	int date, hour, minute, second;
	if (!take_digits(&pos, 8, 8, &date) || !take_one_of(&pos, "T") || !take_digits(&pos, 6, 2, &hour) ||
	    !take_digits(&pos, 2, 2, &minute) || !take_digits(&pos, 2, 2, &second))
		return false;
	parser->time.year = date / 10000;
	parser->time.month = date / 100 % 100 ?: -1;
	parser->time.day = date % 100 ?: -1;
	set_time(parser, hour, minute, second, take_fraction_ms(&pos));
	parser->pos = pos;
	return true;
}

/* "2027-01-05", or a date with the year last, if only one of its other numbers can be the month. */
static bool take_date(struct parser *parser)
{
	const char *pos = parser->pos;
	int first, second, third = 0;
	bool year_first = take_digits(&pos, 4, 4, &first);
	if (parser->time.day || (!year_first && !take_digits(&pos, 1, 2, &first)))
		return false;
	const char separator[] = { *pos, 0 };
	if (!take_one_of(&pos, "-/.") || !take_digits(&pos, 1, 2, &second))
		return false;
	bool has_third = take_one_of(&pos, separator) && take_digits(&pos, year_first ? 1 : 4, 4, &third);
	if (!has_third && (year_first || *separator != '/'))
		return false;
	if (!year_first && first <= 12 && second <= 12 && first != second)
		parser->fault = "it is ambiguous which number is the month; write the date as YYYY-MM-DD";
	parser->time.year = year_first ? first : third;
	parser->time.month = (year_first ? second : MIN(first, second)) ?: -1;
	parser->time.day = (year_first ? third : MAX(first, second)) ?: -1;
	parser->pos = pos + (toupper((unsigned char)*pos) == 'T' && isdigit((unsigned char)pos[1]));
	return true;
}

/* "03:00", "3:00:15.5", "3am", "3:30 pm". */
static bool take_time(struct parser *parser)
{
	const char *pos = parser->pos;
	int hour, minute = 0, second = 0, ms = 0;
	if (parser->has_time || !take_digits(&pos, 1, 2, &hour))
		return false;
	bool has_minute = take_one_of(&pos, ":");
	if (has_minute && !take_digits(&pos, 2, 2, &minute))
		return false;
	if (take_one_of(&pos, ":")) {
		if (!take_digits(&pos, 2, 2, &second))
			return false;
		ms = take_fraction_ms(&pos);
	}
	const char *half = pos + (*pos == ' ');
	bool is_pm = take_word(&half, "pm", 2), has_half = is_pm || take_word(&half, "am", 2);
	if (!has_minute && !has_half)
		return false;
	set_time(parser, has_half && hour <= 12 ? hour % 12 + 12 * is_pm : hour, minute, second, ms);
	parser->pos = has_half ? half : pos;
	return true;
}

static bool take_zone_offset(struct parser *parser)
{
	const char *pos = parser->pos;
	int sign = *pos == '-' ? -1 : 1, hours, minutes = 0;
	if (!parser->has_time || !take_one_of(&pos, "+-") || !take_digits(&pos, 1, 2, &hours))
		return false;
	take_one_of(&pos, ":");
	take_digits(&pos, 2, 2, &minutes);
	if (hours > 14 || minutes > 59)
		parser->fault = "there is no such zone";
	parser->time.has_zone = true;
	parser->time.zone_seconds = sign * (hours * 60 + minutes) * 60;
	parser->pos = pos;
	return true;
}

/* The world's abbreviations are not unique, so only those of the local zone are taken. */
static bool take_zone_name(struct parser *parser)
{
	const char **pos = &parser->pos;
	if (!parser->has_time)
		return false;
	if (take_word(pos, "Z", 1) || take_word(pos, "UTC", 3) || take_word(pos, "GMT", 3))
		return parser->time.has_zone = true;
	size_t length = strspn(*pos, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
	if (length < 3 || length >= sizeof parser->time.local_zone || isalpha((unsigned char)(*pos)[length]))
		return false;
	char *name = memcpy(parser->time.local_zone, *pos, length);
	tzset();
	if (strcmp(name, tzname[0]) != 0 && strcmp(name, tzname[1]) != 0)
		parser->fault =
			"the name of a zone other than the local one is ambiguous; write an offset such as +01:00";
	*pos += length;
	return true;
}

static bool take_name(const char **pos, const char *const *names, int *number)
{
	for (int i = 0; !*number && names[i]; i++) {
		if (take_word(pos, names[i], 3)) {
			*number = i + 1;
			return true;
		}
	}
	return false;
}

static bool take_words(struct parser *parser)
{
	static const char *const months[] = { "january", "february",  "march",   "april",    "may",      "june", "july",
					      "august",  "september", "october", "november", "december", NULL };
	static const char *const days[] = { "monday", "tuesday",  "wednesday", "thursday",
					    "friday", "saturday", "sunday",    NULL };
	const char **pos = &parser->pos;
	bool is_yesterday = take_word(pos, "yesterday", 9);
	if (is_yesterday || take_word(pos, "today", 5)) {
		parser->days_ago = is_yesterday;
		return parser->has_relative_day = true;
	}
	bool is_noon = take_word(pos, "noon", 4);
	if (is_noon || take_word(pos, "midnight", 8)) {
		set_time(parser, 12 * is_noon, 0, 0, 0);
		return true;
	}
	return take_name(pos, months, &parser->time.month) || take_name(pos, days, &parser->time.weekday) ||
	       take_word(pos, "at", 2);
}

/* A year, or the day of a month that has a name. */
static bool take_year_or_day(struct parser *parser)
{
	const char **pos = &parser->pos;
	if (!parser->time.year && take_digits(pos, 4, 4, &parser->time.year))
		return true;
	if (parser->time.day || !take_digits(pos, 1, 2, &parser->time.day))
		return false;
	parser->time.day = parser->time.day ?: -1;
	(void)(take_word(pos, "st", 2) || take_word(pos, "nd", 2) || take_word(pos, "rd", 2) ||
	       take_word(pos, "th", 2));
	return true;
}

static void set_date(struct clock_time *time, const struct tm *date)
{
	time->year = date->tm_year + TM_YEAR_BASE;
	time->month = date->tm_mon + 1;
	time->day = date->tm_mday;
}

static void set_relative_day(struct clock_time *day, int days_ago)
{
	time_t now = time(NULL) + day->zone_seconds;
	struct tm date;
	(day->has_zone ? gmtime_r : localtime_r)(&now, &date);
	date.tm_mday -= days_ago;
	timegm(&date);
	set_date(day, &date);
}

/* "@1799114400" and "10m ago". */
static bool parse_instant(const char *text, struct clock_time *instant)
{
	static const char ago[] = " ago";
	size_t length = strlen(text);
	bool is_past = length > strlen(ago) && strcmp(text + length - strlen(ago), ago) == 0;
	AUTO_FREE char *amount =
		is_past ? must_strndup(text, length - strlen(ago)) : must_strdup(text + (*text == '@'));
	uint64_t ms;
	if ((!is_past && *text != '@') || !parse_duration(amount, &ms))
		return false;
	if (is_past) {
		struct timespec now;
		clock_gettime(CLOCK_REALTIME, &now);
		uint64_t now_ms = (uint64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
		ms = now_ms - MIN(ms, now_ms);
	}
	time_t seconds = (time_t)(ms / 1000);
	struct tm date;
	if (!gmtime_r(&seconds, &date))
		return false;
	*instant = (struct clock_time){ .ms_of_day = (int)(ms % DAY_MS), .has_zone = true };
	set_date(instant, &date);
	return true;
}

static bool date_exists(const struct clock_time *time)
{
	enum { LEAP_YEAR = 2000 };
	int year = time->year ?: LEAP_YEAR;
	struct tm date = { .tm_year = year - TM_YEAR_BASE, .tm_mon = time->month - 1, .tm_mday = time->day };
	timegm(&date);
	return year >= FIRST_YEAR && year <= LAST_YEAR && date.tm_mon == time->month - 1 && date.tm_mday == time->day;
}

static bool take_all(struct parser *parser)
{
	while (*(parser->pos += strspn(parser->pos, " ,")))
		if (!take_compact(parser) && !take_date(parser) && !take_time(parser) && !take_zone_offset(parser) &&
		    !take_words(parser) && !take_zone_name(parser) && !take_year_or_day(parser))
			return false;
	const struct clock_time *time = &parser->time;
	if (time->day || time->month || time->year)
		return time->day && time->month && !parser->has_relative_day;
	return parser->has_time || parser->has_relative_day;
}

enum clock_syntax clock_time_parse(const char *text, struct clock_time *time, struct error *err)
{
	struct parser parser = { .pos = text };
	/* A single word, even "noon", is left to be the name of something. */
	if (!strpbrk(text, "0123456789 ") || (!parse_instant(text, &parser.time) && !take_all(&parser)))
		return CLOCK_OTHER_TEXT;
	if (parser.has_relative_day)
		set_relative_day(&parser.time, parser.days_ago);
	if (!parser.fault && parser.time.day && !date_exists(&parser.time))
		parser.fault = "there is no such date";
	if (parser.fault) {
		error_set(err, "\"%s\": %s", text, parser.fault);
		return CLOCK_INVALID;
	}
	*time = parser.time;
	return CLOCK_VALID;
}

static bool fits_date(const struct clock_time *time, const struct tm *date)
{
	return (!time->year || time->year == date->tm_year + TM_YEAR_BASE) &&
	       (!time->day || (time->month == date->tm_mon + 1 && time->day == date->tm_mday)) &&
	       (!time->weekday || time->weekday % 7 == date->tm_wday);
}

/* `reading` is what the clock shows, counted as if it were UTC. When clocks go back it is shown twice, and when they go
 * forward never, so the offsets of the day before and of the day after are both tried. */
static size_t find_on_day(const struct clock_time *time, time_t reading, time_t found[2])
{
	if (time->has_zone) {
		found[0] = reading - time->zone_seconds;
		return 1;
	}
	size_t count = 0;
	for (time_t near = reading - DAY_SECONDS; near <= reading + DAY_SECONDS; near += (time_t)2 * DAY_SECONDS) {
		struct tm local;
		localtime_r(&near, &local);
		time_t moment = reading - local.tm_gmtoff;
		localtime_r(&moment, &local);
		if (moment + local.tm_gmtoff == reading && (!count || found[0] != moment) &&
		    (!*time->local_zone || strcmp(time->local_zone, local.tm_zone) == 0))
			found[count++] = moment;
	}
	return count;
}

size_t clock_time_find(const struct clock_time *time, uint64_t first_unix_ms, uint64_t last_unix_ms, uint64_t *found,
		       size_t limit)
{
	time_t first_day = (time_t)(first_unix_ms / DAY_MS) - 1, last_day = (time_t)(last_unix_ms / DAY_MS) + 1;
	if (time->year) {
		struct tm date = { .tm_year = time->year - TM_YEAR_BASE,
				   .tm_mon = time->month - 1,
				   .tm_mday = time->day };
		first_day = last_day = timegm(&date) / DAY_SECONDS;
	}
	size_t count = 0;
	for (time_t day = first_day; day <= last_day && count < limit; day++) {
		time_t midnight = day * DAY_SECONDS, moments[2];
		struct tm date;
		if (!gmtime_r(&midnight, &date) || !fits_date(time, &date))
			continue;
		size_t on_day = find_on_day(time, midnight + time->ms_of_day / 1000, moments);
		for (size_t i = 0; i < on_day && count < limit; i++) {
			uint64_t ms = (uint64_t)moments[i] * 1000 + time->ms_of_day % 1000;
			if (moments[i] >= 0 && ms >= first_unix_ms && ms <= last_unix_ms)
				found[count++] = ms;
		}
	}
	return count;
}

struct figure format_clock_time_as(const char *format, uint64_t unix_ms)
{
	struct figure figure;
	time_t seconds = (time_t)(unix_ms / 1000);
	struct tm local;
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
	if (!localtime_r(&seconds, &local) || !strftime(figure.text, sizeof figure.text, format, &local))
		return (struct figure){ "?" };
#pragma GCC diagnostic pop
	return figure;
}

struct figure format_clock_time(uint64_t unix_ms)
{
	return format_clock_time_as("%F %T %Z", unix_ms);
}
