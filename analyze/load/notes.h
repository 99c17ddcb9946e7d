/* Adds the warnings and advice that a reader of the figures needs: what the recording lacks, and what it suggests. */
#pragma once

#include "analyze/load/tally.h"

void notes_add(const struct tally *tally, const struct input *input);
