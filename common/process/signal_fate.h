/* Foretells what a signal that is sent to a whole process would do. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* `pid` is as /proc shows it. Takes 20 ms where every thread blocks the signal, to see whether that lasts. */
bool signal_would_end_process(pid_t pid, int number);
