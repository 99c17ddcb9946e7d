/* Writes the six lines of totals in the words and notation of KDE's heaptrack_print, because scripts parse them. */
#pragma once

#include <stdio.h>

#include "analyze/profile/profile.h"

void closing_write(FILE *out, const struct profile *profile);
