/* Which pages of another process are in memory or in swap, from /proc/PID/pagemap. A mapping can reserve terabytes and
 * use one page, so the time that this takes should follow the pages in use. */
#pragma once

#include "common/process/process_maps.h"
#include "common/process/ranges.h"

#define PAGEMAP_PRESENT (UINT64_C(1) << 63)
#define PAGEMAP_SWAPPED (UINT64_C(1) << 62)
#define PAGEMAP_FILE (UINT64_C(1) << 61)
#define PAGEMAP_EXCLUSIVE (UINT64_C(1) << 56)

/* Adds ranges that cover all such pages of a mapping whose usage has been read. */
void page_map_find_used(int pagemap_fd, const struct mapping *mapping, struct ranges *used);

/* What that falls back on before Linux 6.7. It reads entries from both ends until it has as many pages as the usage
 * says, so pages far from both ends still cost time for the space that lies before them. */
void page_map_read_used(int pagemap_fd, const struct mapping *mapping, struct ranges *used);
