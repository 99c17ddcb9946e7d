/* The report as one JSON object, which docs/json.md describes. */
#pragma once

#include <stdio.h>

#include "analyze/profile/profile.h"
#include "analyze/report/budget.h"

struct json_options {
	size_t site_limit;
	const struct budget *budgets;
	size_t budget_count;
};

void json_write(FILE *out, const struct profile *profile, const struct json_options *options);
