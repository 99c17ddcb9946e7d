/* A process that answers look-ups in one module, so that damaged files take down nothing else.
 *
 * It reads 64-bit addresses from a stream and answers each in order: a reply_header, then the module's problem and the
 * aliases as strings, then for each frame a 32-bit line, a byte for the author, and two strings,
 * function and file. Strings end in NUL and are empty for none. The problem is sent only once. */
#pragma once

#include "common/symbols/lookup.h"

struct reply_header {
	uint32_t body_bytes, frame_count;
};

enum { REPLY_LIMIT_BYTES = 256 << 20 };

/* In place of `body_bytes`: the fork server could not start the worker. */
enum { REPLY_NO_WORKER = REPLY_LIMIT_BYTES + 1 };

/* Returns when the stream ends. Sets limits on the calling process, which die with it. */
void worker_serve(int stream, const struct symbolizer_options *options, const struct module_source *source,
		  bool with_dwarf);
