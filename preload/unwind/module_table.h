/* The modules that a walk may step through. One is added only once the collector has been told of it, so no stack can
 * name a module that the collector does not know.
 *
 * Any thread may use the table at any time. A module's other fields are written before its `map`, and are read after.
 */
#pragma once

#include <stdatomic.h>

#include "preload/unwind/cfi.h"

struct known_module {
	const struct link_map *_Atomic map; /* NULL in a free slot. */
	struct address_range range;
	struct cfi_module tables;
	struct address_range coroutine_start; /* A function whose callers' frames are gone while it runs; or empty. */
	_Atomic bool may_be_guessed;          /* The user has been told that some of its code has no tables. */
	_Atomic bool has_false_signal_marks;  /* A walk has met one: see step_has_false_signal_mark(). */
};

/* Empty when zeroed. */
struct module_table {
	_Atomic size_t count;
	struct known_module items[8192];
};

struct known_module *module_table_find(struct module_table *table, const void *map);

/* Fails when the table is full. */
bool module_table_add(struct module_table *table, const struct image *image);
