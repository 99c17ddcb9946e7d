/* Folded stacks for flame graphs, outermost first: "main (a.c);inner (a.c); 42". */
#pragma once

#include <stdio.h>

#include "analyze/profile/profile.h"

void folded_write(FILE *out, const struct profile *profile, enum cost cost);
