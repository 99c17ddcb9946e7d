/* The totals in the words and notation of KDE's heaptrack_print, which scripts parse. */
#pragma once

#include <stdio.h>

#include "analyze/profile/profile.h"

void closing_write(FILE *out, const struct profile *profile);
