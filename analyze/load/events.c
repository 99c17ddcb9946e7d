#include "analyze/load/event_line.h"
#include "analyze/load/tally.h"
#include "analyze/recording/lines.h"

const uint8_t event_digits[256] = { ['0'] = 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, ['a'] = 11, 12, 13, 14, 15, 16 };

static void post_to_site(struct tally *tally, uint64_t kind, int64_t bytes)
{
	struct site_balance *balance = &tally->site_balances.items[tally->balance_of_kind.items[kind]];
	balance->live_bytes += bytes;
	balance->peak_bytes = MAX(balance->peak_bytes, balance->live_bytes);
}

/* Counts events up to the first other line. Returns NULL, or the fault of the line that `run` then starts with.
 * The flags are constants in each caller, which gets a loop of its own. */
ALWAYS_INLINE const char *count_events(struct tally *tally, struct cursor *run, bool kde, bool details)
{
	/* A local copy stays in registers: stores to accounts cannot alias it. */
	struct ledger heap = tally->heap;
	uint64_t last_allocated = tally->last_allocated_kind;
	const uint8_t *line = run->pos, *end = run->end;
	const char *fault = NULL;
	while (line < end && (*line == '+' || *line == '-')) {
		struct event event;
		const uint8_t *next = event_parse(line, end, &event);
		if (UNLIKELY(event.kind >= heap.accounts.count)) {
			fault = event.kind == UINT64_MAX ? "a malformed record" : "an id out of range";
			break;
		}
		struct account *account = &heap.accounts.items[event.kind];
		if (*line == '+') {
			account->allocations++;
			ledger_post(&heap, account, 1);
			ledger_watch_peak(&heap);
			last_allocated = event.kind;
		} else if (LIKELY(account->live > 0)) {
			account->temporary += kde ? last_allocated == event.kind : event.marked_temporary;
			ledger_post(&heap, account, -1);
			last_allocated = UINT64_MAX;
		} else {
			fault = "a free of a block that is not live";
			break;
		}
		if (details)
			post_to_site(tally, event.kind, *line == '+' ? account->bytes : -account->bytes);
		line = next;
	}
	tally->heap = heap;
	tally->last_allocated_kind = last_allocated;
	run->pos = line;
	return fault;
}

static const char *count_next_events(struct tally *tally, struct cursor *run)
{
	bool kde = !tally->definitions.format_version;
	if (tally->options->details)
		return count_events(tally, run, kde, true);
	return kde ? count_events(tally, run, true, false) : count_events(tally, run, false, false);
}

bool tally_lines(struct tally *tally, struct cursor run, struct error *err)
{
	while (cursor_left(&run)) {
		const struct definitions *definitions = &tally->definitions;
		if ((*run.pos != '+' && *run.pos != '-') || !definitions->kde_version || definitions->inside_command) {
			if (!tally_record(tally, take_line(&run), err))
				return false;
		} else if (tally->phase == AFTER_WINDOW) {
			take_line(&run);
		} else {
			const char *fault = count_next_events(tally, &run);
			if (fault)
				return fail_record(err, fault, take_line(&run));
			if (tally->heap.peak_bytes > (int64_t)BLOCK_LIMIT_BYTES << 8)
				return fail(err, "damaged: the heap grows past any address space");
		}
	}
	return true;
}
