/* Writes the result of a replay as tables for a terminal. */
#pragma once

#include <stdio.h>

#include "analyze/replay/benchmark.h"

void replay_table_write(FILE *out, const struct benchmark *benchmark);
