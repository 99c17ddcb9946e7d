/* Tells a steady leak from a start-up load or a cache that levels off. */
#pragma once

#include "analyze/profile/profile.h"

/* Adds to the growth of the sites whose live bytes keep rising in this history. With `ends_with_exit`, what the
 * program frees on its way out does not count against a rise. */
void growth_find(struct profile *profile, const struct history *history, bool ends_with_exit);
