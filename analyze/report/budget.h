/* Limits such as "peak>200MB", for failing a pipeline. */
#pragma once

#include <stdio.h>

#include "analyze/profile/profile.h"
#include "common/base/error.h"

struct budget {
	const char *rule; /* Borrowed. */
	enum cost cost;
	int64_t limit;
	bool or_equal;
};

bool budget_parse(struct budget *budget, const char *rule, struct error *err);
bool budget_is_exceeded(const struct budget *budget, const struct profile *profile);

/* Says by how much it is exceeded, and which sites are to blame. */
void budget_explain(FILE *out, const struct budget *budget, const struct profile *profile);

/* Without a search, lost blocks would count as 0 and a budget on them would always pass. This fails with the reason
 * unless every input was searched. */
bool budget_check_lost_is_known(const struct profile *profile, struct error *err);
