/* Counts live blocks by account, and finds their highest total and each account's share of it, in one pass.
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
	int64_t live, allocations;
	int64_t live_at_peak;
};

/* An account that has changed since the last sample, and its figures at that sample. */
struct changed_account {
	uint32_t index;
	int64_t live, allocations;
};

struct balances {
	ARRAY(struct account) accounts;
	ARRAY(struct changed_account) changed;
	ARRAY(int64_t) live_at_start; /* Of the accounts that there were at the restart. */
	uint64_t clock, peak_clock, sample_clock;
	int64_t live_bytes, peak_bytes;
	int64_t high_bytes; /* The highest total since the owner last reset it. */
};

void balances_init(struct balances *balances);
void balances_deinit(struct balances *balances);

static inline void balances_add_account(struct balances *balances, int64_t bytes)
{
	*ARRAY_APPEND(&balances->accounts) = (struct account){ .bytes = bytes };
}

/* Forgets the calls and the peak so far, and keeps what is live. It must come before the first sample. */
void balances_restart(struct balances *balances);

/* Empties `changed`. */
void balances_end_sample(struct balances *balances);

/* Makes the present balances the shares of the peak. */
ALWAYS_INLINE void balances_mark_peak(struct balances *balances)
{
	balances->peak_clock = ++balances->clock;
}

static inline void balances_forget_peak(struct balances *balances)
{
	balances->peak_bytes = balances->high_bytes = balances->live_bytes;
	balances_mark_peak(balances);
}

ALWAYS_INLINE int64_t balances_live_at_peak(const struct balances *balances, const struct account *account)
{
	return account->stamp < balances->peak_clock ? account->live : account->live_at_peak;
}

static inline int64_t balances_live_at_start(const struct balances *balances, size_t index)
{
	return index < balances->live_at_start.count ? balances->live_at_start.items[index] : 0;
}

/* Changes a balance without watching for a peak. Count the account's calls after this. */
ALWAYS_INLINE void balances_change(struct balances *balances, struct account *account, int64_t blocks)
{
	if (account->stamp != balances->clock) {
		account->live_at_peak = balances_live_at_peak(balances, account);
		if (UNLIKELY(account->stamp < balances->sample_clock))
			*ARRAY_APPEND(&balances->changed) =
				(struct changed_account){ account - balances->accounts.items, account->live,
							  account->allocations };
		account->stamp = balances->clock;
	}
	account->live += blocks;
	balances->live_bytes += blocks * account->bytes;
}

/* Corrects an account's share of the latest peak. */
ALWAYS_INLINE void balances_change_at_peak(struct balances *balances, struct account *account, int64_t blocks)
{
	if (account->stamp < balances->peak_clock)
		balances_change(balances, account, 0);
	account->live_at_peak += blocks;
}

ALWAYS_INLINE void balances_watch_peak(struct balances *balances)
{
	if (balances->live_bytes <= balances->high_bytes)
		return;
	balances->high_bytes = balances->live_bytes;
	if (balances->live_bytes > balances->peak_bytes) {
		balances->peak_bytes = balances->live_bytes;
		balances_mark_peak(balances);
	}
}
