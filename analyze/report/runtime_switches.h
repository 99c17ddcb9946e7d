/* Where the stacks of the top rows lack generated frames or their names, says which switch of the runtime gives them.
 */
#pragma once

#include "analyze/report/screen.h"

void runtime_switches_write(const struct screen *screen);
