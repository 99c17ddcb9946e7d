/* Gives names to a recording after the fact, wherever its programs and debug files are now. */
#pragma once

#include "analyze/interpret/renamer.h"

/* The paths may be the same: the output appears whole or not at all, with the input's permissions.
 * Call before the process has other threads. */
bool interpret_recording(const char *in_path, const char *out_path, const struct symbolizer_options *options,
			 struct interpret_summary *summary, struct error *err);

/* The part of that which reads one open file and writes another. */
bool interpret_file(int in_fd, int out_fd, struct symbolizer *symbolizer, struct interpret_summary *summary,
		    struct error *err);
