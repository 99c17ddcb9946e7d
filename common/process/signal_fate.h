/* Foretells what a signal that is sent to a whole process would do. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* `pid` is as /proc shows it. Unless the process handles the signal, this watches its threads for up to 20 ms. */
bool signal_would_end_process(pid_t pid, int number);
