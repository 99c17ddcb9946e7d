/* The checksum that ends a zstd frame: the low half of the text's XXH64. libzstd does not export its own. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { CHECKSUM_STRIPE_BYTES = 32 };

struct checksum {
	uint64_t sums[4], length;
	uint8_t rest[CHECKSUM_STRIPE_BYTES];
};

void checksum_init(struct checksum *checksum);
void checksum_add(struct checksum *checksum, const uint8_t *bytes, size_t length);
uint32_t checksum_value(const struct checksum *checksum);
