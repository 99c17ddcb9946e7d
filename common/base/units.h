/* Sizes, counts and times, as people read and type them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Returned by value, so that `format_bytes(n).text` can be an argument of printf. */
struct figure {
	char text[32];
};

/* "999 B", "1.50 kB", "12.3 MB": powers of 1000. */
struct figure format_bytes(int64_t bytes);

/* "1,234,567". */
struct figure format_count(int64_t count);

/* "1 object", "2,000 objects"; returned by value like the other figures. */
struct amount {
	char text[64];
};

struct amount format_amount(uint64_t count, const char *noun);

/* "20 ms", "1.50 s", "2m05s", "3h20m". */
struct figure format_duration(uint64_t ms);

/* Decimal digits and nothing else. */
bool parse_number(const char *text, uint64_t *number);

/* "4096", "1.5MB", "200 M", "512KiB". k, M, G and T are powers of 1000; with an i, of 1024. Case is ignored. */
bool parse_bytes(const char *text, uint64_t *bytes);

/* "250ms", "1.5s", "2m", "1h", "1m30s". A bare number is seconds. */
bool parse_duration(const char *text, uint64_t *ms);

uint64_t thread_time_ns(void); /* The processor time of the calling thread. */
uint64_t monotonic_ns(void);
uint64_t monotonic_ms(void);
uint64_t unix_time_ms(void);
