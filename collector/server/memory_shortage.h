/* Tells whether the collector can afford to grow, so that it gives up one process and is not killed with all of them.
 * Any thread may ask. */
#pragma once

#include <stdint.h>

/* For a table that will move to a new place of this size, about twice its old one. Returns NULL if there is room, or
 * else the limit that would be exceeded, in words. */
const char *memory_shortage(uint64_t bytes);

/* What can be added to a control group and those above it, or UINT64_MAX. `groups` is the text of /proc/PID/cgroup, and
 * `root` the folder where groups are mounted. */
uint64_t cgroup_free_bytes(const char *groups, const char *root);
