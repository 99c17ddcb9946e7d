/* Rewrites version 0 of KDE's format as version 1, which the reader knows. Version 0 has no line for its version, and
 * no allocation infos: an allocation is `+ SIZE TRACE ADDRESS`, and a free is `- ADDRESS`. */
#pragma once

#include "common/base/buffer.h"
#include "common/base/cursor.h"
#include "common/base/pair_map.h"

/* Ready when zeroed. */
struct oldest_kde {
	struct pair_map infos;  /* Ids plus 1, by size and trace. */
	struct pair_map blocks; /* The same by address, or FREED. */
	struct buffer text;
};

void oldest_kde_deinit(struct oldest_kde *state);

/* Whether a file that begins with this text is in version 0. */
bool oldest_kde_recognise(struct cursor start);

/* Takes whole lines. The result lasts until the next call. */
struct cursor oldest_kde_rewrite(struct oldest_kde *state, struct cursor lines);
