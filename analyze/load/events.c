#include "analyze/load/tally.h"
#include "common/format/event_record.h"
#include "common/format/lines.h"

static void post_to_site(struct tally *tally, uint64_t info, int64_t bytes)
{
	struct site_balance *balance = &tally->site_balances.items[tally->balance_of_info.items[info]];
	balance->live_bytes += bytes;
	balance->peak_bytes = MAX(balance->peak_bytes, balance->live_bytes);
}

static void post_to_slices(struct tally *tally, uint64_t info, bool is_allocation, bool is_temporary)
{
	slicing_add_calls(&tally->slices, &tally->records, info,
			  (struct info_calls){ is_allocation, !is_allocation, is_temporary && !is_allocation });
	slice_tally_watch_peak(&tally->slices);
}

/* Counts events up to the first other line. Returns NULL, or the fault of the line that `run` then starts with.
 * The flags are constants in each caller, which gets a loop of its own. */
ALWAYS_INLINE const char *count_events(struct tally *tally, struct cursor *run, bool kde, bool details, bool slices,
				       bool has_moved)
{
	/* A local copy stays in registers: stores to accounts cannot alias it. */
	struct balances heap = tally->heap;
	uint64_t last_allocated = tally->last_allocated_info;
	const uint8_t *line = run->pos, *end = run->end;
	const char *fault = NULL;
	while (line < end && is_event(line)) {
		struct event event;
		const uint8_t *next = event_parse(line, end, &event);
		uint64_t id = event.info;
		if (has_moved)
			event.info = record_reader_info_index(&tally->records, id);
		if (UNLIKELY(event.info >= heap.accounts.count)) {
			fault = id == UINT64_MAX ? RECORD_MALFORMED : RECORD_BAD_ID;
			break;
		}
		struct account *account = &heap.accounts.items[event.info];
		bool is_temporary = kde ? last_allocated == event.info : event.marked_temporary;
		if (*line == EVENT_ALLOCATION) {
			balances_change(&heap, account, 1);
			account->allocations++;
			balances_watch_peak(&heap);
			last_allocated = event.info;
		} else if (LIKELY(account->live > 0)) {
			packed_array_add(&tally->temporary_of_info, event.info, is_temporary);
			balances_change(&heap, account, -1);
			last_allocated = UINT64_MAX;
		} else {
			fault = "a free of a block that is not live";
			break;
		}
		if (details)
			post_to_site(tally, event.info, *line == EVENT_ALLOCATION ? account->bytes : -account->bytes);
		if (slices)
			post_to_slices(tally, event.info, *line == EVENT_ALLOCATION, is_temporary);
		line = next;
	}
	tally->heap = heap;
	tally->last_allocated_info = last_allocated;
	run->pos = line;
	return fault;
}

static NOINLINE const char *count_next_events(struct tally *tally, struct cursor *run)
{
	bool kde = !tally->records.format_version;
	if (tally->options->details || tally->options->slices || tally->records.first_plain_id)
		return count_events(tally, run, kde, tally->options->details, tally->options->slices, true);
	return kde ? count_events(tally, run, true, false, false, false)
		   : count_events(tally, run, false, false, false, false);
}

bool tally_lines(struct tally *tally, struct cursor run, struct error *err)
{
	while (cursor_left(&run)) {
		struct record_reader *records = &tally->records;
		if (record_reader_take_traces(records, &run))
			continue;
		if (record_reader_take_infos(records, &run)) {
			tally_add_infos(tally);
			continue;
		}
		if (!is_event(run.pos) || !records->kde_version || records->inside_command) {
			struct record record;
			record_parse(take_line(&run), &record);
			if (!tally_record(tally, &record, err))
				return false;
		} else if (tally->phase == AFTER_WINDOW) {
			take_line(&run);
		} else {
			const char *fault = count_next_events(tally, &run);
			if (fault && !record_reader_excuse(&tally->records, fault, take_line(&run), err))
				return false;
			if (tally->heap.peak_bytes > (int64_t)BLOCK_LIMIT_BYTES << 8)
				return fail(err, "damaged: the heap grows past any address space");
		}
	}
	return true;
}
