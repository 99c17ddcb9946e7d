/* What a process's resident memory is for. All sizes are bytes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum resident_part {
	/* The first five are in the order of their record's fields. */
	RESIDENT_HEAP,
	RESIDENT_MAPPINGS,
	RESIDENT_STATIC,
	RESIDENT_STACKS,
	RESIDENT_INHERITED,
	RESIDENT_FILES,
	RESIDENT_PROFILER,
	RESIDENT_OTHER,
	RESIDENT_PART_COUNT
};

/* The collector splits the resident size only now and then. */
struct resident_split {
	uint64_t ms;
	int64_t resident; /* The sum of the parts, or 0 if there has been no split. */
	int64_t parts[RESIDENT_PART_COUNT];
	int64_t live, highest_live; /* Of the heap: then, and since the recording began. */
	int64_t arenas;             /* The part of the heap that is in glibc's arenas. */
	int64_t needed;             /* By the live blocks, with the allocator's overhead for each. */
	int64_t older;              /* At most this much of the heap is from before the recording. */
};

/* "static", and "static_bytes" in JSON. */
const char *resident_part_name(enum resident_part part);
