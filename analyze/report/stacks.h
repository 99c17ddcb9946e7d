/* Stacks in the text report, innermost frame first, with recursion folded. */
#pragma once

#include "analyze/report/screen.h"

/* A brief one starts at the site, and stops after a few lines. */
void stack_write(const struct screen *screen, const struct row *row, bool brief, int indent);
