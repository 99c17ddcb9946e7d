/* A top-like view of a recording in progress. */
#pragma once

#include "analyze/load/loader.h"

/* On a terminal it runs until the user quits. Otherwise it prints the view at each change, until the recording ends. */
bool watch_recording(const char *path, bool children, enum grouping grouping, const struct load_options *options,
		     struct error *err);
