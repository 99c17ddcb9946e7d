/* Names the addresses of one module from its symbol table and DWARF. Damaged files can crash or hang this code, and it
 * frees nothing of what it has read: it is for a worker process that ends with the module. */
#pragma once

#include "common/symbols/lookup.h"

struct module_reader;

/* Borrows the options and the source for good. */
struct module_reader *module_reader_create(const struct symbolizer_options *options, const struct module_source *source,
					   bool with_dwarf);

/* Valid until the next call. */
struct source_frames module_reader_find(struct module_reader *reader, uint64_t address);

/* The size of the module's debug data, decompressed. */
uint64_t module_reader_debug_bytes(const struct module_reader *reader);

/* Why names are missing or partial so far, or NULL. */
const char *module_reader_problem(const struct module_reader *reader);
