#pragma once

#include <stdio.h>

#include "analyze/replay/caveats.h"
#include "analyze/replay/contest.h"

/* The report for programs, which docs/replay.md describes. */
void replay_json_write(FILE *out, const struct contest *contest, const struct caveats *caveats);
