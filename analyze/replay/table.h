#pragma once

#include <stdio.h>

#include "analyze/replay/benchmark.h"

/* The report for people. */
void replay_table_write(FILE *out, const struct benchmark *benchmark);
