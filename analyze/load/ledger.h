/* Live blocks by account, their highest total, and each account's share at that moment, in one pass.
 *
 * Copying every account at each new peak would be quadratic. Instead a clock ticks at each peak, and an account saves
 * its old balance when it first changes after one. The same clock finds the accounts that changed since a sample. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/macros.h"
#include "common/base/memory.h"

struct account {
	uint64_t stamp; /* The clock when it last changed. */
	int64_t bytes;  /* Of one block. */
	int64_t live, allocations, temporary;
	int64_t live_at_peak, live_at_start, live_at_sample;
};

struct ledger {
	ARRAY(struct account) accounts;
	ARRAY(uint32_t) changed; /* Since the last sample. */
	uint64_t clock, peak_clock, sample_clock;
	int64_t live_bytes, peak_bytes;
	int64_t high_bytes; /* The highest total since the owner last reset it. */
};

void ledger_open(struct ledger *ledger);
void ledger_close(struct ledger *ledger);
void ledger_open_account(struct ledger *ledger, int64_t bytes);

/* Forgets the calls and the peak so far, and keeps what is live. */
void ledger_restart(struct ledger *ledger);

/* Empties `changed`. */
void ledger_end_sample(struct ledger *ledger);

/* Makes the present balances the shares of the peak. */
ALWAYS_INLINE void ledger_mark_peak(struct ledger *ledger)
{
	ledger->peak_clock = ++ledger->clock;
}

ALWAYS_INLINE int64_t ledger_live_at_peak(const struct ledger *ledger, const struct account *account)
{
	return account->stamp < ledger->peak_clock ? account->live : account->live_at_peak;
}

/* Changes a balance without watching for a peak. */
ALWAYS_INLINE void ledger_post(struct ledger *ledger, struct account *account, int64_t blocks)
{
	if (account->stamp != ledger->clock) {
		account->live_at_peak = ledger_live_at_peak(ledger, account);
		if (UNLIKELY(account->stamp < ledger->sample_clock))
			*ARRAY_APPEND(&ledger->changed) = account - ledger->accounts.items;
		account->stamp = ledger->clock;
	}
	account->live += blocks;
	ledger->live_bytes += blocks * account->bytes;
}

ALWAYS_INLINE void ledger_watch_peak(struct ledger *ledger)
{
	if (ledger->live_bytes <= ledger->high_bytes)
		return;
	ledger->high_bytes = ledger->live_bytes;
	if (ledger->live_bytes > ledger->peak_bytes) {
		ledger->peak_bytes = ledger->live_bytes;
		ledger_mark_peak(ledger);
	}
}
