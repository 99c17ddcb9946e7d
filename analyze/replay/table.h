#pragma once

#include <stdio.h>

#include "analyze/replay/contest.h"

/* The report for people. */
void replay_table_write(FILE *out, const struct contest *contest);
