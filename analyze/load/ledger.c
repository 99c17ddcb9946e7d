#include "analyze/load/ledger.h"

#include <stdlib.h>

void ledger_open(struct ledger *ledger)
{
	*ledger = (struct ledger){ .clock = 1, .peak_clock = 1, .sample_clock = 1 };
}

void ledger_close(struct ledger *ledger)
{
	free(ledger->accounts.items);
	free(ledger->changed.items);
}

void ledger_open_account(struct ledger *ledger, int64_t bytes)
{
	*ARRAY_APPEND(&ledger->accounts) = (struct account){ .bytes = bytes };
}

void ledger_restart(struct ledger *ledger)
{
	for (size_t i = 0; i < ledger->accounts.count; i++) {
		struct account *account = &ledger->accounts.items[i];
		account->allocations = account->temporary = 0;
		account->live_at_start = account->live;
	}
	ledger->peak_bytes = ledger->high_bytes = ledger->live_bytes;
	ledger_mark_peak(ledger);
}

void ledger_end_sample(struct ledger *ledger)
{
	for (size_t i = 0; i < ledger->changed.count; i++) {
		struct account *account = &ledger->accounts.items[ledger->changed.items[i]];
		account->live_at_sample = account->live;
	}
	ledger->changed.count = 0;
	ledger->sample_clock = ++ledger->clock;
}
