#pragma once

#include <stdio.h>

#include "analyze/replay/benchmark.h"
#include "analyze/replay/caveats.h"

/* The report for programs, which docs/replay.md describes. */
void replay_json_write(FILE *out, const struct benchmark *benchmark, const struct caveats *caveats);
