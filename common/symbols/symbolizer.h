/* Turns addresses into names. One symbolizer serves every process of a recording and reads each module once.
 * All calls are thread-safe. Damaged debug data costs names, and never takes the caller down. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { BUILD_ID_MAX_BYTES = 64 };

struct symbolizer;
struct symbol_module;

/* Each may be NULL. The lists are separated by colons. */
struct symbolizer_options {
	const char *sysroot, *debug_paths, *extra_paths;
};

struct module_source {
	const char *path; /* As the process sees it. */
	const uint8_t *build_id;
	size_t build_id_bytes;
	int file_fd; /* The file that was loaded, or -1 to search by path and build id. */
	int root_fd; /* The process's root folder where it is not ours, or -1. */
};

struct source_frame {
	const char *function, *file; /* NULL where unknown. */
	uint32_t line;
};

/* The innermost inlined frame first. There are none where no symbol covers the address. */
struct source_frames {
	const struct source_frame *items;
	size_t count;
};

/* Call before the process has other threads. */
struct symbolizer *symbolizer_create(const struct symbolizer_options *options);

/* Abandons any work in the background, without waiting for it. */
void symbolizer_destroy(struct symbolizer *symbolizer);

/* Borrows the source and its descriptors for the call, and waits for no symbols. The same file gives the same
 * module, which lives as long as the symbolizer. */
struct symbol_module *symbolizer_add_module(struct symbolizer *symbolizer, const struct module_source *source);

/* Starts a look-up in the background and never waits. `address` is the run-time address less the load bias.
 * Returns whether the answer is there already. */
bool symbolizer_prefetch(struct symbolizer *symbolizer, struct symbol_module *module, uint64_t address);

/* Waits for the answer, which lives as long as the symbolizer. */
struct source_frames symbolizer_resolve(struct symbolizer *symbolizer, struct symbol_module *module, uint64_t address);

/* Why the module's names are missing or partial (a wrong build id, damaged debug data), or NULL. */
const char *symbolizer_module_problem(struct symbolizer *symbolizer, struct symbol_module *module);
