/* Reads all the runs of a list into a profile, and sums them. This is where clock times become times of each run. */
#pragma once

#include "analyze/load/load_options.h"
#include "analyze/load/run_files.h"

/* The list must have been grouped. Set the profile's grouping first. It fails if nothing lies within the window. */
bool runs_load(struct profile *profile, struct run_list *list, const struct load_options *options, struct error *err);
