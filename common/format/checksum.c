#include "common/format/checksum.h"

#include <endian.h>
#include <string.h>

#include "common/base/macros.h"

#define PRIME_1 UINT64_C(0x9e3779b185ebca87)
#define PRIME_2 UINT64_C(0xc2b2ae3d27d4eb4f)
#define PRIME_3 UINT64_C(0x165667b19e3779f9)
#define PRIME_4 UINT64_C(0x85ebca77c2b2ae63)
#define PRIME_5 UINT64_C(0x27d4eb2f165667c5)

ALWAYS_INLINE uint64_t rotate(uint64_t value, unsigned bits)
{
	return value << bits | value >> (64 - bits);
}

ALWAYS_INLINE uint64_t read_number(const uint8_t *bytes, size_t length)
{
	uint64_t value = 0;
	memcpy(&value, bytes, length);
	return le64toh(value);
}

ALWAYS_INLINE uint64_t mix(uint64_t sum, uint64_t word)
{
	return rotate(sum + word * PRIME_2, 31) * PRIME_1;
}

void checksum_init(struct checksum *checksum)
{
	*checksum = (struct checksum){ .sums = { PRIME_1 + PRIME_2, PRIME_2, 0, -PRIME_1 } };
}

static void add_stripes(uint64_t *restrict sums, const uint8_t *restrict bytes, size_t count)
{
	for (; count; count--, bytes += CHECKSUM_STRIPE_BYTES) {
#pragma GCC unroll 4
		for (size_t i = 0; i < 4; i++)
			sums[i] = mix(sums[i], read_number(bytes + 8 * i, 8));
	}
}

void checksum_add(struct checksum *checksum, const uint8_t *bytes, size_t length)
{
	size_t held = checksum->length % CHECKSUM_STRIPE_BYTES, first = MIN(length, CHECKSUM_STRIPE_BYTES - held);
	checksum->length += length;
	memcpy(checksum->rest + held, bytes, first);
	if (held + first < CHECKSUM_STRIPE_BYTES)
		return;
	size_t stripes = (length - first) / CHECKSUM_STRIPE_BYTES, left = (length - first) % CHECKSUM_STRIPE_BYTES;
	add_stripes(checksum->sums, checksum->rest, 1);
	add_stripes(checksum->sums, bytes + first, stripes);
	memcpy(checksum->rest, bytes + length - left, left);
}

uint32_t checksum_value(const struct checksum *checksum)
{
	const uint64_t *sums = checksum->sums;
	uint64_t hash = PRIME_5;
	if (checksum->length >= CHECKSUM_STRIPE_BYTES) {
		hash = rotate(sums[0], 1) + rotate(sums[1], 7) + rotate(sums[2], 12) + rotate(sums[3], 18);
		for (size_t i = 0; i < 4; i++)
			hash = (hash ^ mix(0, sums[i])) * PRIME_1 + PRIME_4;
	}
	hash += checksum->length;
	const uint8_t *pos = checksum->rest, *end = pos + checksum->length % CHECKSUM_STRIPE_BYTES;
	for (; end - pos >= 8; pos += 8)
		hash = rotate(hash ^ mix(0, read_number(pos, 8)), 27) * PRIME_1 + PRIME_4;
	for (; end - pos >= 4; pos += 4)
		hash = rotate(hash ^ read_number(pos, 4) * PRIME_1, 23) * PRIME_2 + PRIME_3;
	for (; pos < end; pos++)
		hash = rotate(hash ^ *pos * PRIME_5, 11) * PRIME_1;
	hash = (hash ^ hash >> 33) * PRIME_2;
	hash = (hash ^ hash >> 29) * PRIME_3;
	return hash ^ hash >> 32;
}
