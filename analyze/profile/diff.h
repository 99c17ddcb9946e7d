/* The difference between two profiles, matched by names so that load addresses and moved lines do not matter. */
#pragma once

#include "analyze/profile/profile.h"

/* Fills the empty `diff` with `after` less `before`. It borrows nothing from them. */
void profile_diff(struct profile *diff, const struct profile *after, const struct profile *before);
