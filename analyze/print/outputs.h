/* From a profile to the files and the report that were asked for. */
#pragma once

#include "analyze/print/options.h"

/* Refuses outputs that would overwrite an input or share standard output. */
bool outputs_check(const struct options *options, struct error *err);

bool outputs_write(const struct options *options, const struct profile *profile, struct error *err);
