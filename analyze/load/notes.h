/* What a reader of the figures should know about the recording that they come from. */
#pragma once

#include "analyze/load/tally.h"

void notes_add(const struct tally *tally, const struct input *input);
