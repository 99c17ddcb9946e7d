/* Writes a report as one self-contained web page: the sources in page/, with the profile's data inside. */
#pragma once

#include <stdio.h>

#include "analyze/export/holders.h"
#include "analyze/profile/thread_choice.h"

/* The profile must have been loaded with `slices` and these `threads`, and a diff must have kept its two sides. */
void html_write(FILE *out, const struct profile *profile, const struct thread_choice *threads, bool with_source,
		const struct holding_paths *holders);
