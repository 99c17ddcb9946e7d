/* Writes the report and the files that the command line asks for. */
#pragma once

#include "analyze/print/options.h"

/* Refuses outputs that would overwrite an input or share standard output. */
bool outputs_check(const struct options *options, struct error *err);

/* Whether they can show what has been loaded. */
bool outputs_check_profile(const struct options *options, const struct profile *profile, struct error *err);

bool outputs_write(const struct options *options, struct profile *profile, struct error *err);
