/* Fetches the debug files that recordings lack from the servers in DEBUGINFOD_URLS. It tells the user what came of it.
 */
#pragma once

#include "common/base/memory.h"
#include "common/symbols/lookup.h"

/* Empty when zeroed. */
struct debuginfod {
	ARRAY(struct module_source) wanted;
	char *folder; /* Links to the fetched files, laid out for `debug_paths`. NULL before the fetch. */
};

/* Removes the links. The files stay in libdebuginfod's own cache. */
void debuginfod_deinit(struct debuginfod *debuginfod);

/* Notes the recording's modules that have a build id and no source lines. A file that cannot be read has none. */
void debuginfod_add_recording(struct debuginfod *debuginfod, const char *path);

/* Asks for the files that are not found through `options`, and returns how many arrived within the limit. */
size_t debuginfod_fetch(struct debuginfod *debuginfod, const struct symbolizer_options *options, uint64_t limit_ms);
