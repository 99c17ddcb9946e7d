/* A report as one self-contained web page. */
#pragma once

#include <stdio.h>

#include "analyze/profile/profile.h"

/* A diff must have kept its two sides. */
void html_write(FILE *out, const struct profile *profile);
