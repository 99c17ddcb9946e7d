/* A heap profile in pprof's format, with the four sample types of Go's heap profiles. */
#pragma once

#include <stdio.h>

#include "analyze/pprof/limits.h"
#include "analyze/profile/profile.h"

/* The samples have labels if the profile has its `thread_rows`. */
void pprof_write(FILE *out, const struct profile *profile, struct pprof_limits limits);
