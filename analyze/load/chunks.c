#include "analyze/load/chunks.h"

#include <string.h>

#include "analyze/load/event_line.h"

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

void chunk_reader_deinit(struct chunk_reader *reader)
{
	frame_lines_deinit(&reader->lines);
	buffer_deinit(&reader->index);
	buffer_deinit(&reader->replayed_live_at_peak);
}

static bool unpack_index(struct chunk_reader *reader, const struct piece *chunk, struct error *err)
{
	reader->index.length = 0;
	frame_lines_start(&reader->lines, chunk->bytes, chunk->length);
	for (struct cursor run; frame_lines_next(&reader->lines, &run, err);) {
		if (!cursor_left(&run))
			return true;
		if (reader->index.length > INDEX_LIMIT_BYTES)
			return fail(err, "an index is longer than the limit of 1 GiB");
		buffer_append(&reader->index, run.pos, cursor_left(&run));
	}
	return false;
}

struct outline {
	uint64_t end_ms, events;
	bool has_edge;
};

static struct outline outline_chunk(const struct chunk_reader *reader)
{
	const struct moment *edge = tally_next_edge(reader->tally);
	struct outline outline = { .end_ms = reader->tally->now_ms };
	for (struct cursor run = cursor_over(reader->index.bytes, reader->index.length); cursor_left(&run);) {
		struct cursor line = take_line(&run);
		uint64_t step, allocations, frees;
		if (cursor_skip(&line, "=")) {
			if (reader->tally->now_ms >= SHORT_RUN_MS || outline.events > SLOW_CHUNK_EVENTS)
				break;
			if (cursor_field(&line, &step) && cursor_field(&line, &allocations) &&
			    cursor_field(&line, &frees))
				outline.events += allocations + frees;
		} else if (cursor_skip(&line, "c")) {
			cursor_field(&line, &outline.end_ms);
		} else if (edge && edge->kind == MOMENT_MARK && cursor_skip(&line, "#mark ")) {
			outline.has_edge |= cursor_skip(&line, edge->mark);
		}
	}
	outline.has_edge |= edge && edge->kind == MOMENT_TIME && edge->ms <= outline.end_ms;
	return outline;
}

static bool is_worth_seeing_inside(struct chunk_reader *reader, const struct outline *outline)
{
	uint64_t start_ms = reader->tally->now_ms;
	bool for_growth = start_ms < SHORT_RUN_MS && outline->end_ms >= start_ms + SLOW_CHUNK_MS &&
			  outline->events <= SLOW_CHUNK_EVENTS &&
			  reader->events_replayed_for_growth <= SHORT_RUN_EVENTS;
	bool for_drawing = reader->tally->options->fine_history && reader->tally->phase == INSIDE_WINDOW &&
			   outline->end_ms > start_ms + 2 * reader->tally->history.step_ms &&
			   reader->events_replayed_for_growth <= FINE_HISTORY_EVENTS;
	if (!for_growth && !for_drawing)
		return false;
	reader->events_replayed_for_growth += outline->events;
	return true;
}

static bool start_events(struct chunk_reader *reader, uint64_t offset, size_t length, struct error *err)
{
	const char *bytes;
	if (!frame_reader_fetch(reader->frames, offset, length, &bytes, err))
		return false;
	frame_lines_start(&reader->lines, bytes, length);
	return true;
}

static bool replay(struct chunk_reader *reader, const struct piece *chunk, struct error *err)
{
	if (!start_events(reader, chunk->events_offset, chunk->events_length, err))
		return false;
	for (struct cursor run; frame_lines_next(&reader->lines, &run, err);) {
		if (!cursor_left(&run))
			return true;
		if (!tally_lines(reader->tally, run, err))
			return false;
	}
	return false;
}

struct summary {
	uint64_t kind;
	int64_t live_bytes;
};

static bool sum_up_time(struct chunk_reader *reader, const struct piece *chunk, struct cursor fields,
			struct summary *summary)
{
	struct ledger *heap = &reader->tally->heap;
	uint64_t ms, live, high;
	if (!cursor_field(&fields, &ms) || !cursor_field(&fields, &live) || !cursor_field(&fields, &high) ||
	    ms > TIME_LIMIT_MS || live > high || high > BLOCK_LIMIT_BYTES << 8)
		return false;
	/* The balances are still those of the chunk's start, from which a replay can find the shares. */
	if ((int64_t)high > heap->peak_bytes && reader->tally->phase != AFTER_WINDOW) {
		heap->peak_bytes = high;
		ledger_mark_peak(heap);
		reader->peak.clock = heap->peak_clock;
		reader->peak.offset = chunk->events_offset;
		reader->peak.length = chunk->events_length;
		reader->peak.live_bytes_before = heap->live_bytes;
	}
	summary->live_bytes = live;
	tally_time(reader->tally, ms, live, high);
	return true;
}

static bool sum_up_kind(struct ledger *heap, struct cursor fields, struct summary *summary)
{
	uint64_t step, allocations, frees, temporary;
	if (!cursor_field(&fields, &step) || !cursor_field(&fields, &allocations) || !cursor_field(&fields, &frees) ||
	    !cursor_field(&fields, &temporary) || (allocations | frees) > UINT32_MAX || temporary > frees ||
	    step >= heap->accounts.count - summary->kind)
		return false;
	struct account *account = &heap->accounts.items[summary->kind += step];
	account->allocations += allocations;
	account->temporary += temporary;
	ledger_post(heap, account, allocations - frees);
	return account->live >= 0;
}

static bool sum_up(struct chunk_reader *reader, const struct piece *chunk, struct error *err)
{
	struct tally *tally = reader->tally;
	struct summary summary = { .live_bytes = tally->heap.live_bytes };
	for (struct cursor run = cursor_over(reader->index.bytes, reader->index.length); cursor_left(&run);) {
		struct cursor line = take_line(&run), fields = line;
		bool valid = true;
		if (cursor_skip(&fields, "="))
			valid = tally->phase == AFTER_WINDOW || sum_up_kind(&tally->heap, fields, &summary);
		else if (cursor_skip(&fields, "c"))
			valid = sum_up_time(reader, chunk, fields, &summary);
		else if (!tally_record(tally, line, err))
			return false;
		if (!valid)
			return fail_record(err, "a wrong index record (try --no-index)", line);
	}
	return tally->phase == AFTER_WINDOW || summary.live_bytes == tally->heap.live_bytes || fail(err, disagrees);
}

bool chunk_reader_count(struct chunk_reader *reader, const struct piece *chunk, struct error *err)
{
	struct tally *tally = reader->tally;
	if (!tally->definitions.kde_version)
		return fail(err, "not a heaptrack recording, or its start is missing");
	if (!unpack_index(reader, chunk, err)) {
		if (!tally->options->no_index)
			return fail_within(err, "cannot read the index (try --no-index)");
		reader->index.length = 0;
	}
	/* This choice does not depend on the options, so the history is the same with and without the index. */
	struct outline outline = outline_chunk(reader);
	tally->sample_at_every_time = is_worth_seeing_inside(reader, &outline) || outline.has_edge;
	bool needs_events =
		tally->sample_at_every_time || tally->options->details || !frame_reader_is_seekable(reader->frames);
	bool use_events = tally->options->no_index || (needs_events && tally->phase != AFTER_WINDOW);
	if (!(use_events ? replay : sum_up)(reader, chunk, err))
		return false;
	tally_sample(tally);
	tally->sample_at_every_time = true;
	return true;
}

/* Applies the run's events until the total is the peak. */
static bool advance_to_peak(const struct ledger *heap, struct cursor run, int64_t *live_bytes, int64_t *live_at_peak)
{
	int64_t total = *live_bytes, peak = heap->peak_bytes;
	while (cursor_left(&run) && total < peak) {
		if (*run.pos != '+' && *run.pos != '-') {
			take_line(&run);
			continue;
		}
		int64_t blocks = *run.pos == '+' ? 1 : -1;
		struct event event;
		run.pos = event_parse(run.pos, run.end, &event);
		if (event.kind >= heap->accounts.count)
			return false;
		live_at_peak[event.kind] += blocks;
		total += blocks * heap->accounts.items[event.kind].bytes;
	}
	*live_bytes = total;
	return true;
}

static bool replay_to_peak(struct chunk_reader *reader, int64_t *live_at_peak, struct error *err)
{
	const struct ledger *heap = &reader->tally->heap;
	if (!start_events(reader, reader->peak.offset, reader->peak.length, err))
		return false;
	/* The frame is read to its end for the sake of its checksum. */
	int64_t live_bytes = reader->peak.live_bytes_before;
	for (struct cursor run; frame_lines_next(&reader->lines, &run, err);) {
		if (!cursor_left(&run))
			return live_bytes == heap->peak_bytes || fail(err, disagrees);
		if (!advance_to_peak(heap, run, &live_bytes, live_at_peak))
			return fail(err, "damaged: an id out of range in the chunk that holds the peak");
	}
	return false;
}

bool chunk_reader_find_peak(struct chunk_reader *reader, int64_t *live_at_peak, struct error *err)
{
	const struct ledger *heap = &reader->tally->heap;
	for (size_t i = 0; i < heap->accounts.count; i++)
		live_at_peak[i] = ledger_live_at_peak(heap, &heap->accounts.items[i]);
	if (reader->peak.clock != heap->peak_clock)
		return true;
	struct buffer *known = &reader->replayed_live_at_peak;
	if (reader->replayed_peak_clock == heap->peak_clock) {
		memcpy(live_at_peak, known->bytes, known->length);
		return true;
	}
	if (!replay_to_peak(reader, live_at_peak, err))
		return false;
	reader->replayed_peak_clock = heap->peak_clock;
	known->length = 0;
	buffer_append(known, live_at_peak, heap->accounts.count * sizeof *live_at_peak);
	return true;
}
