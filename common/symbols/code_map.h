/* What a program has said about the code that it generates: ranges of addresses, each with a name. A new range replaces
 * all that it overlaps, since code that is partly overwritten is gone. Empty when zeroed; not thread-safe. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { CODE_MAP_LIMIT_BYTES = 256 << 20 };

/* It holds from its offset in the range up to the next higher one. */
struct code_line {
	uint32_t offset, line;
	const char *file;
};

struct code_range {
	uint64_t start, end;
	uint64_t time_ns; /* When it was made, on the monotonic clock; 0 if that is not known. */
	const char *name;
	const struct code_line *lines;
	size_t line_count;
	bool has_sorted_lines; /* The map sets it. */
	bool is_used;          /* For the map's user to set. */
};

struct code_map {
	void *tree;
	size_t bytes;
};

/* Where an addition may have changed names. It is empty if nothing has changed. */
struct code_span {
	uint64_t start, end;
	bool replaces_used; /* A range that was in use is gone. */
};

void code_map_deinit(struct code_map *map);

/* Copies the range with its name and lines, but borrows their files. An empty range, and one that is there already,
 * change nothing. Fails if the map is full; what the range overlaps is then gone all the same. */
bool code_map_add(struct code_map *map, const struct code_range *range, struct code_span *changed);

/* NULL if none holds the address. Valid until the next addition. */
struct code_range *code_map_find(const struct code_map *map, uint64_t address);

/* NULL if the range has no line for the address. */
const struct code_line *code_range_line(const struct code_range *range, uint64_t address);
