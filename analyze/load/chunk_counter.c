#include "analyze/load/chunk_counter.h"

#include "common/format/event_record.h"

/* A short run has too few chunks to show growth, so its slow chunks are replayed to see inside them. */
enum {
	SHORT_RUN_MS = 8000,
	SLOW_CHUNK_MS = 100,
	SLOW_CHUNK_EVENTS = 600 * 1000,
	SHORT_RUN_EVENTS = 3000 * 1000,
	FINE_HISTORY_EVENTS = 50 * 1000 * 1000,
	INDEX_LIMIT_BYTES = 1 << 30,
};

static const char disagrees[] = "damaged: the index disagrees with the events; try --no-index";

void chunk_counter_deinit(struct chunk_counter *counter)
{
	zstd_lines_deinit(&counter->lines);
	buffer_deinit(&counter->index);
}

static bool unpack_index(struct chunk_counter *counter, const struct piece *chunk, struct error *err)
{
	struct buffer *index = &counter->index;
	if (decompressor_read_whole(&counter->lines.frame, cursor_over(chunk->bytes, chunk->length), LINE_LIMIT_BYTES,
				    index) &&
	    index->length && index->bytes[index->length - 1] == '\n')
		return true;
	/* It is very long, or else this way tells what is wrong with it. */
	counter->index.length = 0;
	zstd_lines_start(&counter->lines, chunk->bytes, chunk->length);
	for (struct cursor run; zstd_lines_next(&counter->lines, &run, err);) {
		if (!cursor_left(&run))
			return true;
		if (counter->index.length > INDEX_LIMIT_BYTES)
			return fail(err, "an index is longer than the limit of 1 GiB");
		buffer_append(&counter->index, run.pos, cursor_left(&run));
	}
	return false;
}

struct outline {
	uint64_t end_ms, events, high_bytes;
	bool has_edge;
};

static bool is_early_in_window(const struct tally *tally)
{
	return tally->phase == INSIDE_WINDOW && tally->now_ms - tally->from_ms < SHORT_RUN_MS;
}

/* After a window, and before the lead-up to a moment, only the last of several times in a row matters. */
static bool can_skim(const struct tally *tally)
{
	return tally->phase == AFTER_WINDOW || (tally->phase == BEFORE_WINDOW && tally->options->is_moment);
}

static struct cursor take_index_line(struct cursor *run, bool skims, bool wants_ages)
{
	struct cursor line = take_line(run);
	while (!wants_ages && record_has_tag(line, TAG_AGES) && cursor_left(run))
		line = take_line(run);
	for (uint8_t time = skims ? *record_tag_spelling(TAG_TIME) : 0;
	     time && *line.pos == time && cursor_left(run) && *run->pos == time;)
		line = take_line(run);
	return line;
}

/* Most of an index is counts, of which only the tag, the numbers and the line are set. */
ALWAYS_INLINE void take_index_record(struct cursor *run, const struct tally *tally, bool wants_ages,
				     struct record *record)
{
	const uint8_t *next = record_parse_numbers(run->pos, TAG_COUNTS, record->numbers, &record->count);
	if (!next) {
		record_parse(take_index_line(run, can_skim(tally), wants_ages), record);
		return;
	}
	record->tag = TAG_COUNTS;
	record->malformed = false;
	record->line = (struct cursor){ run->pos, next - 1 };
	run->pos = next;
}

static bool is_slow_chunk(const struct tally *tally, uint64_t end_ms)
{
	return end_ms >= tally->now_ms + SLOW_CHUNK_MS;
}

/* Otherwise the number of a chunk's events does not matter. */
static bool may_look_inside(const struct tally *tally, uint64_t end_ms)
{
	return is_early_in_window(tally) && (is_slow_chunk(tally, end_ms) || tally->options->fine_history);
}

static struct outline outline_chunk(const struct chunk_counter *counter)
{
	const struct moment *edge = tally_next_edge(counter->tally);
	struct outline outline = { .end_ms = counter->tally->now_ms };
	for (struct cursor run = cursor_over(counter->index.bytes, counter->index.length); cursor_left(&run);) {
		struct record record;
		take_index_record(&run, counter->tally, false, &record);
		if (record.tag == TAG_COUNTS) {
			if (!may_look_inside(counter->tally, outline.end_ms) || outline.events > SLOW_CHUNK_EVENTS)
				break;
			outline.events += record.numbers[1] + record.numbers[2];
		} else if (record.tag == TAG_TIME && record.count) {
			outline.end_ms = counter->tally->offset_ms + record.numbers[0];
			outline.high_bytes = MAX(outline.high_bytes, record.numbers[2]);
		} else if (record.tag == TAG_CARRIED) {
			/* The window may open here, and then its end may follow. */
			outline.has_edge |= counter->tally->phase == BEFORE_WINDOW;
		} else if (record.tag == TAG_MARK && edge && edge->type == MOMENT_MARK) {
			struct cursor name = record_text(&record);
			outline.has_edge |= cursor_skip(&name, edge->mark);
		}
	}
	outline.has_edge |= edge && edge->type == MOMENT_TIME && edge->ms <= outline.end_ms;
	return outline;
}

static bool is_worth_seeing_inside(struct chunk_counter *counter, const struct outline *outline)
{
	bool worth = is_early_in_window(counter->tally) && is_slow_chunk(counter->tally, outline->end_ms) &&
		     outline->events <= SLOW_CHUNK_EVENTS && counter->events_replayed_for_growth <= SHORT_RUN_EVENTS;
	counter->events_replayed_for_growth += worth ? outline->events : 0;
	return worth;
}

static bool is_worth_drawing_inside(struct chunk_counter *counter, const struct outline *outline)
{
	const struct tally *tally = counter->tally;
	bool worth = tally->options->fine_history && tally->phase == INSIDE_WINDOW &&
		     outline->end_ms > tally->now_ms + 2 * tally->history.step_ms &&
		     counter->events_replayed_for_drawing <= FINE_HISTORY_EVENTS;
	counter->events_replayed_for_drawing += worth ? outline->events : 0;
	return worth;
}

static bool is_needed_for_slices(const struct tally *tally, const struct outline *outline)
{
	return tally->options->slices && tally->phase == INSIDE_WINDOW &&
	       !slice_tally_can_skip(&tally->slices, outline->end_ms, (int64_t)outline->high_bytes);
}

static bool start_events(struct chunk_counter *counter, uint64_t offset, size_t length, struct error *err)
{
	const char *bytes;
	if (!chunk_reader_fetch(counter->reader, offset, length, &bytes, err))
		return false;
	zstd_lines_start(&counter->lines, bytes, length);
	return true;
}

static bool replay(struct chunk_counter *counter, const struct piece *chunk, struct error *err)
{
	if (!start_events(counter, chunk->payload_offset, chunk->payload_length, err))
		return false;
	for (struct cursor run; zstd_lines_next(&counter->lines, &run, err);) {
		if (!cursor_left(&run))
			return true;
		if (!tally_lines(counter->tally, run, err))
			return false;
	}
	return false;
}

struct summary {
	uint64_t info;
	int64_t live_bytes;
};

static bool sum_up_time(struct chunk_counter *counter, const struct piece *chunk, const struct record *record,
			struct summary *summary)
{
	struct balances *heap = &counter->tally->heap;
	uint64_t ms = record->numbers[0], live = record->numbers[1], high = record->numbers[2];
	if (record->count < 3 || ms > TIME_LIMIT_MS || live > high || high > BLOCK_LIMIT_BYTES << 8)
		return false;
	/* The balances are still those of the chunk's start, from which a replay can find the shares. */
	if ((int64_t)high > heap->peak_bytes && counter->tally->phase != AFTER_WINDOW) {
		heap->peak_bytes = high;
		balances_mark_peak(heap);
		counter->peak.clock = heap->peak_clock;
		counter->peak.offset = chunk->payload_offset;
		counter->peak.length = chunk->payload_length;
		counter->peak.live_bytes_before = heap->live_bytes;
	}
	summary->live_bytes = live;
	tally_time(counter->tally, ms, live, high);
	return true;
}

static bool sum_up_info(struct tally *tally, const struct record *record, struct summary *summary)
{
	struct balances *heap = &tally->heap;
	const uint64_t *numbers = record->numbers;
	uint64_t step = numbers[0], allocations = numbers[1], frees = numbers[2], temporary = numbers[3];
	uint64_t index = record_reader_info_index(&tally->records, summary->info += step);
	if (record->malformed || (step | allocations | frees) > UINT32_MAX || temporary > frees ||
	    index >= heap->accounts.count)
		return false;
	struct account *account = &heap->accounts.items[index];
	balances_change(heap, account, allocations - frees);
	account->allocations += allocations;
	packed_array_add(&tally->temporary_of_info, index, (int64_t)temporary);
	if (tally->options->slices)
		slicing_add_calls(&tally->slices, &tally->records, index,
				  (struct info_calls){ (int64_t)allocations, (int64_t)frees, (int64_t)temporary });
	return account->live >= 0;
}

static bool sum_up(struct chunk_counter *counter, const struct piece *chunk, struct error *err)
{
	struct tally *tally = counter->tally;
	struct summary summary = { .live_bytes = tally->heap.live_bytes };
	for (struct cursor run = cursor_over(counter->index.bytes, counter->index.length); cursor_left(&run);) {
		struct record record;
		take_index_record(&run, tally, tally->options->lifetimes, &record);
		bool valid = true;
		if (record.tag == TAG_COUNTS && tally->phase == AFTER_WINDOW)
			break;
		if (record.tag == TAG_COUNTS)
			valid = sum_up_info(tally, &record, &summary);
		else if (record.tag == TAG_TIME)
			valid = sum_up_time(counter, chunk, &record, &summary);
		else if (!tally_record(tally, &record, err))
			return false;
		if (!valid)
			return fail_record(err, "a wrong index record (try --no-index)", record.line);
	}
	return tally->phase == AFTER_WINDOW || summary.live_bytes == tally->heap.live_bytes || fail(err, disagrees);
}

bool chunk_counter_count(struct chunk_counter *counter, const struct piece *chunk, struct error *err)
{
	struct tally *tally = counter->tally;
	if (!tally->records.kde_version)
		return fail(err, "not a heaptrack recording, or its start is missing");
	if (!unpack_index(counter, chunk, err)) {
		if (!tally->options->no_index)
			return fail_within(err, "cannot read the index (try --no-index)");
		counter->index.length = 0;
	}
	/* This choice does not depend on the options, so growth is the same with every output and without the index. */
	struct outline outline = outline_chunk(counter);
	tally->sample_at_every_time = is_worth_seeing_inside(counter, &outline) || outline.has_edge;
	tally->draw_at_every_time = is_worth_drawing_inside(counter, &outline);
	bool needs_events = tally->sample_at_every_time || tally->draw_at_every_time || tally->options->details ||
			    is_needed_for_slices(tally, &outline) || !chunk_reader_is_seekable(counter->reader);
	bool use_events = tally->options->no_index || (needs_events && tally->phase != AFTER_WINDOW);
	if (tally_is_searching(tally)) {
		tally_forget_peaks(tally);
		use_events = tally->options->no_index || outline.has_edge ||
			     outline.end_ms >= tally->listener->accounts_from_ms;
	}
	if (!(use_events ? replay : sum_up)(counter, chunk, err))
		return false;
	tally_sample(tally);
	tally->sample_at_every_time = true;
	return true;
}

/* Applies the run's events to the accounts' shares of the peak, until their total is the peak. */
static bool advance_to_peak(struct tally *tally, struct cursor run, int64_t *live_bytes)
{
	struct balances *heap = &tally->heap;
	int64_t total = *live_bytes, peak = heap->peak_bytes;
	while (cursor_left(&run) && total < peak) {
		if (!is_event(run.pos)) {
			take_line(&run);
			continue;
		}
		int64_t blocks = *run.pos == EVENT_ALLOCATION ? 1 : -1;
		struct event event;
		run.pos = event_parse(run.pos, run.end, &event);
		event.info = record_reader_info_index(&tally->records, event.info);
		if (event.info >= heap->accounts.count)
			return false;
		struct account *account = &heap->accounts.items[event.info];
		balances_change_at_peak(heap, account, blocks);
		total += blocks * account->bytes;
	}
	*live_bytes = total;
	return true;
}

bool chunk_counter_settle_peak(struct chunk_counter *counter, struct error *err)
{
	const struct balances *heap = &counter->tally->heap;
	if (counter->peak.clock != heap->peak_clock)
		return true;
	if (!start_events(counter, counter->peak.offset, counter->peak.length, err))
		return false;
	/* The frame is read to its end for the sake of its checksum. */
	int64_t live_bytes = counter->peak.live_bytes_before;
	for (struct cursor run; zstd_lines_next(&counter->lines, &run, err);) {
		if (cursor_left(&run) && !advance_to_peak(counter->tally, run, &live_bytes))
			return fail(err, "damaged: an id out of range in the chunk that holds the peak");
		if (cursor_left(&run))
			continue;
		if (live_bytes != heap->peak_bytes)
			return fail(err, disagrees);
		counter->peak.clock = 0;
		return true;
	}
	return false;
}
