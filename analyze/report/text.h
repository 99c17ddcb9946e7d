/* Writes the default report of heaptrack-print, section by section. */
#pragma once

#include "analyze/report/screen.h"

void text_write(FILE *out, const struct profile *profile, const struct text_options *options);
