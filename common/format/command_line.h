/* What a recording's command line says. */
#pragma once

#include "common/base/buffer.h"

enum { PROGRAM_NAME_BYTES = 64 };

/* "nginx" for "/usr/sbin/nginx -c x", and also for "nginx: worker process". */
void program_of_command(const struct buffer *command, char program[PROGRAM_NAME_BYTES]);
