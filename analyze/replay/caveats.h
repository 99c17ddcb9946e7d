/* Gathers the sentences that say what the figures of a replay lack, or why they may mislead. */
#pragma once

#include "analyze/replay/survey.h"
#include "common/base/memory.h"

struct caveats {
	char **items;
	size_t count, capacity;
};

void caveats_gather(struct caveats *caveats, const struct survey *survey);
void caveats_deinit(struct caveats *caveats);
