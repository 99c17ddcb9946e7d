/* Turns addresses into names. One symbolizer serves every process of a recording and reads each module once.
 * All calls are thread-safe. Damaged debug data costs names, and never takes the caller down. */
#pragma once

#include "common/symbols/lookup.h"

struct symbolizer;
struct symbol_module;

/* Call before the process has other threads. */
struct symbolizer *symbolizer_create(const struct symbolizer_options *options);

/* Abandons any work in the background, without waiting for it. */
void symbolizer_destroy(struct symbolizer *symbolizer);

/* Borrows the source and its descriptors for the call, and waits for no symbols. The same file gives the same
 * module, which lives until each caller has released it, or else as long as the symbolizer. */
struct symbol_module *symbolizer_add_module(struct symbolizer *symbolizer, const struct module_source *source);

/* Takes NULL too. The latest modules that nobody uses are kept for a while, since their programs may run again. */
void symbolizer_release_module(struct symbolizer *symbolizer, struct symbol_module *module);

/* Starts a look-up in the background and never waits. `address` is the run-time address less the load bias.
 * Returns whether the answer is there already. */
bool symbolizer_prefetch(struct symbolizer *symbolizer, struct symbol_module *module, uint64_t address);

/* The same in two steps, for many addresses: threads and workers that woke for each would crowd the profiled program
 * off its processor. The second takes NULL too. */
void symbolizer_note(struct symbolizer *symbolizer, struct symbol_module *module, uint64_t address);
void symbolizer_prefetch_noted(struct symbolizer *symbolizer);

/* Waits for the answer, which lives as long as the module. */
struct source_frames symbolizer_resolve(struct symbolizer *symbolizer, struct symbol_module *module, uint64_t address);

/* Why the module's names are missing or partial (a wrong build id, damaged debug data), or NULL. */
const char *symbolizer_module_problem(struct symbolizer *symbolizer, struct symbol_module *module);
