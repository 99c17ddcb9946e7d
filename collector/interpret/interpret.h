/* Gives names to a recording after the fact, wherever its programs and debug files are now. */
#pragma once

#include <stdbool.h>

#include "common/base/buffer.h"
#include "common/base/error.h"
#include "common/symbols/symbolizer.h"

struct interpret_summary {
	size_t addresses, named;
	struct buffer problems; /* A line for each module that has one, safe for a terminal. The caller releases it. */
};

/* The paths may be the same: the output appears whole or not at all, with the input's permissions.
 * Call before the process has other threads. */
bool interpret_recording(const char *in_path, const char *out_path, const struct symbolizer_options *options,
			 struct interpret_summary *summary, struct error *err);
