/* Writes a report as one self-contained web page: the sources in page/, with the profile's data inside. */
#pragma once

#include <stdio.h>

#include "analyze/profile/profile.h"

/* A diff must have kept its two sides. */
void html_write(FILE *out, const struct profile *profile);
