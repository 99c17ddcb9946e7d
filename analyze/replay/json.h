/* Writes the result of a replay as JSON, which docs/replay.md describes. */
#pragma once

#include <stdio.h>

#include "analyze/replay/benchmark.h"
#include "analyze/replay/caveats.h"

void replay_json_write(FILE *out, const struct benchmark *benchmark, const struct caveats *caveats);
