/* Loads the recordings, folders and suppression files that the command line names into one profile. */
#pragma once

#include "analyze/print/options.h"

/* Reads the suppression files, and adds the built-in ones unless they are turned off. */
bool inputs_read_suppressions(const struct options *options, struct suppressions *suppressions, struct error *err);

/* Fills the empty profile with the recordings, less the baseline's. A folder stands for the recordings in it. */
bool inputs_load(const struct options *options, struct profile *profile, struct error *err);
