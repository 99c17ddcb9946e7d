/* Limits such as "peak>200MB", for failing a pipeline. */
#pragma once

#include <stdio.h>

#include "analyze/profile/profile.h"
#include "common/base/error.h"

struct budget {
	const char *rule; /* Borrowed. */
	bool is_growth;   /* It limits the sum of the sites' rates of growth, and not a cost. */
	enum cost cost;
	bool is_relative; /* The limit is `percent` of the figure that a diff subtracts. */
	double percent;
	int64_t limit;
	bool or_equal;
};

bool budget_parse(struct budget *budget, const char *rule, struct error *err);

int64_t budget_value(const struct budget *budget, const struct profile *profile);
int64_t budget_limit(const struct budget *budget, const struct profile *profile);
bool budget_is_exceeded(const struct budget *budget, const struct profile *profile);

/* Says by how much it is exceeded, and which sites are to blame. A diff must have kept its sides for one on growth. */
void budget_explain(FILE *out, const struct budget *budget, const struct profile *profile);

/* A figure that is not known would count as 0, and its budget would always pass. These fail with the reason. */
bool budget_check_is_known(const struct budget *budget, const struct profile *profile, struct error *err);
bool budget_check_lost_is_known(const struct profile *profile, struct error *err);
