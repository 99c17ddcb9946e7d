/* Quotes a frame's line of source, when the file on this machine is the one that was compiled. */
#pragma once

#include "analyze/profile/profile.h"

/* The line without its indentation, or NULL. The caller escapes and frees it. */
char *source_line_of(const struct profile *profile, const struct frame *frame);

/* The whole file, with a NUL after it. Also that of a script, if it is older than every recording. */
bool source_file_of(const struct profile *profile, const struct frame *frame, struct buffer *text);
