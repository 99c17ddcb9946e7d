/* What a leak search finds about the blocks of each allocation info, and the records that say so. */
#pragma once

#include "collector/accounting/ledger.h"
#include "common/heap/address_space.h"
#include "common/heap/owners.h"

/* Empty when zeroed. */
struct search_figures {
	struct info_figures *by_info;
	ARRAY(struct owned_blocks) owned;
	struct owners owners;
	uint64_t lost_bytes, lost_blocks;
};

/* Call it while the process is stopped. `infos` has the allocation info of each of the graph's objects. */
void search_figures_count(struct search_figures *figures, const struct ledger *ledger, const struct graph *graph,
			  const uint32_t *infos, struct address_space *space);
void search_figures_write(const struct search_figures *figures, struct ledger *ledger);
void search_figures_deinit(struct search_figures *figures);
