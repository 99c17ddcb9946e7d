/* What is known of each block of a Python process, while its graph is being made. Arrays are by the block's node. */
#pragma once

#include "common/heap/address_index.h"
#include "common/heap/python/references.h"

struct python_block {
	const struct python_type *type; /* NULL unless it is an object. */
	uint64_t bytes;                 /* With what lies before the object, and in the end with its parts. */
	uint32_t owner;                 /* The object of which it is a part, or NO_NODE. */
	uint32_t link_end;              /* Its links start where those of the block before it end. */
	uint32_t reference_count;       /* The object's own figure. */
	uint32_t known_count, guessed_count;
	bool is_tracked; /* It is on one of the garbage collector's lists. */
};

/* A reference that leads to a block. */
struct python_link {
	uint64_t name;
	uint32_t target;
	enum reference_kind kind;
	bool is_inexact; /* It points into the target, not at it. */
};

struct python_objects {
	struct python *python;
	struct address_index index;
	uint32_t count;
	struct python_block *blocks;
	ARRAY(struct python_link) links; /* Those of the running frames follow the last block's. */
	bool has_torn_deque;             /* One was being changed, and some of its items have no link. */
};

/* Moves the address of each node that is an object to the object's own, which is its id(). */
void python_objects_init(struct python_objects *objects, struct python *python);
void python_objects_deinit(struct python_objects *objects);

static inline uint32_t python_first_link(const struct python_objects *objects, uint32_t block)
{
	return block ? objects->blocks[block - 1].link_end : 0;
}

/* An object's reference count tells true references from the words that only look like them. Once all of it is
 * accounted for, any further pointer is borrowed, weak or stale. */
bool python_link_holds(const struct python_objects *objects, const struct python_link *link);
bool python_native_pointer_holds(const struct python_objects *objects, uint32_t target);
