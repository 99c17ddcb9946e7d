/* The functions of one unit, and what was inlined into each, read when first asked for. */
#pragma once

#include "common/base/origin.h"
#include "common/symbols/debug_unit.h"
#include "common/symbols/range_index.h"

/* A function, or a copy of one inlined into its `caller`. */
struct function_scope {
	const struct function_scope *caller;
	uint64_t entry_offset;
};

struct function_tree {
	struct debug_unit *unit;
	bool top_level_read;
	ARRAY(uint64_t) unread_namespaces, unread_others; /* Offsets of entries that may hold functions. */
	struct range_index functions;                     /* To entry offsets. */
	ARRAY(struct function_body *) bodies;
	struct pair_map body_ids; /* By entry offset. */
};

struct scope_facts {
	const char *linkage_name, *name; /* NULL where unknown. */
	uint64_t call_file, call_line;
	enum author author;
};

/* The innermost scope that holds the address, or NULL. The tree starts zeroed but for `unit`. */
const struct function_scope *function_tree_find(struct function_tree *tree, uint64_t address);

struct scope_facts function_tree_describe(struct function_tree *tree, const struct function_scope *scope);
