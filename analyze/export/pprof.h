/* A heap profile in pprof's format: a gzipped protocol buffer with the four sample types of Go's heap profiles. */
#pragma once

#include <stdio.h>

#include "analyze/profile/profile.h"

void pprof_write(FILE *out, const struct profile *profile);
