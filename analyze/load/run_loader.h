/* Reads a run of several files into a profile: one input for each recording, and one timeline and peak for them all. */
#pragma once

#include "analyze/load/run_clock.h"

/* The options' moments are times on the run's clock, or marks. A run with nothing in the window adds nothing. */
bool run_load(struct profile *profile, struct run_clock *clock, const struct load_options *options, struct error *err);
