/* Says how to get names or lines for the top rows that lack them. */
#pragma once

#include "analyze/report/screen.h"

void missing_names_write(const struct screen *screen);
