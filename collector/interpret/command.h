/* What `heaptrack --interpret` hands over to the collector. */
#pragma once

#include "common/protocol/control.h"

/* Takes INTERPRET_WORD_COUNT words, prints the outcome, and returns the exit status. */
int interpret_command(char **words);
