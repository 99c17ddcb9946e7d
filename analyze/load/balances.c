#include "analyze/load/balances.h"

#include <stdlib.h>

void balances_init(struct balances *balances)
{
	*balances = (struct balances){ .clock = 1, .peak_clock = 1, .sample_clock = 1 };
}

void balances_deinit(struct balances *balances)
{
	free(balances->accounts.items);
	free(balances->changed.items);
	free(balances->live_at_start.items);
}

void balances_restart(struct balances *balances)
{
	balances->live_at_start.count = 0;
	for (size_t i = 0; i < balances->accounts.count; i++) {
		struct account *account = &balances->accounts.items[i];
		account->allocations = 0;
		*ARRAY_APPEND(&balances->live_at_start) = account->live;
	}
	balances_forget_peak(balances);
}

void balances_end_sample(struct balances *balances)
{
	balances->changed.count = 0;
	balances->sample_clock = ++balances->clock;
}
