#pragma once

#include "collector/server/subject.h"

/* Serves heaptrack and the processes that greet it, until the last has gone. Takes the output's descriptor. */
bool server_run(struct subject_context *context, int output_fd, struct error *err);
