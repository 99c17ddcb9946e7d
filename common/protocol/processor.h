/* What the protocol takes from the processor. Both of its ends run on one machine.
 *
 * - WIRE_PAGE_BYTES is the largest page, to which the parts of the shared file are aligned.
 * - A record has 48 bits for a block. Pool allocators name blocks inside heap blocks, so their names are squeezed into
 *   47 bits, and are kept apart by WIRE_POOL_BIT, which addresses lack.
 * - WIRE_PRESERVED_REGISTERS counts the registers that a call preserves. */
#pragma once

#include <stdint.h>

#if defined(__x86_64__)
enum { WIRE_PAGE_BYTES = 4 << 10, WIRE_ADDRESS_BITS = 47, WIRE_POOL_NAME_SHIFT = 0, WIRE_PRESERVED_REGISTERS = 6 };
#define WIRE_POOL_BIT (UINT64_C(1) << 47)
#elif defined(__aarch64__)
/* Addresses need all 48 bits, but allocators give no odd ones. */
enum { WIRE_PAGE_BYTES = 64 << 10, WIRE_ADDRESS_BITS = 48, WIRE_POOL_NAME_SHIFT = 1, WIRE_PRESERVED_REGISTERS = 11 };
#define WIRE_POOL_BIT UINT64_C(1)
#else
#error "heaptrack does not support this processor"
#endif
