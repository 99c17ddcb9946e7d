#include "collector/drain/mixer.h"

#include <stdlib.h>
#include <string.h>

enum {
	/* A mix stays in the cache, and is worth handing to another thread. */
	GOOD_MIX_WORDS = 8 << 10,
	MOST_MIX_WORDS = 32 << 10,
	SHORT_RUN_WORDS = 32,
	/* Most runs are no longer than this, and are copied without a branch on their length. */
	COPY_WORDS = 4,
	MOST_DIGIT_BITS = 11,
	PREFETCH_WORDS = 32,
};

_Static_assert(WIRE_MAX_LANES - 1 <= UINT16_MAX && MOST_MIX_WORDS <= UINT16_MAX, "a run's fields are wide enough");

void mix_deinit(struct mix *mix)
{
	free(mix->words.items);
	free(mix->tails.items);
}

void mixer_deinit(struct mixer *mixer)
{
	free(mixer->runs.items);
	free(mixer->spare_runs.items);
}

/* Without mixing, each run costs a look at every lane. */
bool mixer_pays(const struct mixer *mixer, const lane_queue *queue)
{
	return queue->count > 1 && mixer->run_words < SHORT_RUN_WORDS + queue->count;
}

void mixer_note_run(struct mixer *mixer, size_t words)
{
	mixer->run_words = (mixer->run_words * 3 + words) / 4;
}

/* The listing of one mix's runs. Those with tickets from `horizon` on are left for later. */
struct listing {
	struct mixer_run *next;
	uint64_t first_ticket, horizon;
	size_t words;
};

/* Lists the runs from the lane's tail up to a wrap or the horizon. The lane is a copy, and is moved past them. Returns
 * false if there are too many. */
ALWAYS_INLINE bool list_stretch(struct listing *listing, struct lane_reader *lane, size_t place)
{
	const uint64_t *first = lane_reader_word(lane, lane->tail), *pos = first, *start = first;
	size_t to_end = lane_reader_bytes_to_end(lane, lane->tail);
	const uint64_t *pause = first + MIN(lane->pause - lane->tail, to_end) / sizeof *pos;
	const uint64_t *end = first + MIN(lane->safe_head - lane->tail, to_end) / sizeof *pos;
	for (bool goes_on = true; goes_on;) {
		uint64_t head = wire_head(WIRE_WRAP, 0, 0);
		while (LIKELY(pos < pause)) {
			head = __atomic_load_n(pos, __ATOMIC_RELAXED);
			if (wire_head_op(head) == WIRE_TICKET || UNLIKELY(wire_head_op(head) == WIRE_WRAP))
				break;
			if (UNLIKELY(wire_head_op(head) == WIRE_QUESTION) ||
			    UNLIKELY(wire_head_more_words(head) >= (size_t)(end - pos))) {
				listing->horizon = lane->ticket;
				return true;
			}
			pos += 1 + wire_head_more_words(head);
		}
		__builtin_prefetch(pos + PREFETCH_WORDS);
		listing->words += pos - start + 1;
		if (UNLIKELY(listing->words > MOST_MIX_WORDS))
			return false;
		*listing->next++ = (struct mixer_run){ lane->ticket - listing->first_ticket, place, pos - start,
						       lane->tail + (start - first) * sizeof *pos };
		goes_on = wire_head_op(head) == WIRE_TICKET;
		if (goes_on) {
			lane->ticket = MAX(lane->ticket, wire_ticket_of(head));
			goes_on = lane->ticket < listing->horizon;
			start = ++pos;
		}
	}
	lane->tail += (pos - first) * sizeof *pos;
	return true;
}

static bool list_lane(struct listing *shared, struct lane_reader lane, size_t place)
{
	struct listing listing = *shared;
	for (; lane_reader_has_record(&lane) && lane.ticket < listing.horizon; lane_reader_find_record(&lane)) {
		if (lane.tail >= lane.pause)
			listing.horizon = lane.ticket;
		else if (!list_stretch(&listing, &lane, place))
			return false;
	}
	*shared = listing;
	return true;
}

static bool list_runs(struct mixer *mixer, const lane_queue *queue, uint64_t first_ticket, struct listing *listing)
{
	*listing = (struct listing){ mixer->runs.items, first_ticket, first_ticket + mixer->ticket_span, 0 };
	for (size_t place = 0; place < queue->count; place++)
		if (!list_lane(listing, *queue->items[place], place))
			return false;
	mixer->runs.count = listing->next - mixer->runs.items;
	return true;
}

/* Keeps the order of runs whose digits are equal. */
static void sort_by_digit(const struct mixer_run *runs, size_t count, unsigned shift, unsigned bits,
			  struct mixer_run *out)
{
	uint32_t starts[1 << MOST_DIGIT_BITS], mask = (1U << bits) - 1;
	memset(starts, 0, sizeof *starts << bits);
	for (size_t i = 0; i < count; i++)
		starts[runs[i].key >> shift & mask]++;
	for (uint32_t digit = 0, total = 0; digit <= mask; digit++) {
		total += starts[digit];
		starts[digit] = total - starts[digit];
	}
	for (size_t i = 0; i < count; i++)
		out[starts[runs[i].key >> shift & mask]++] = runs[i];
}

static const struct mixer_run *sort_runs(struct mixer *mixer)
{
	struct mixer_run *runs = mixer->runs.items, *spare = mixer->spare_runs.items;
	uint32_t all_keys = 1;
	for (size_t i = 0; i < mixer->runs.count; i++)
		all_keys |= runs[i].key;
	unsigned key_bits = 32 - __builtin_clz(all_keys), passes = (key_bits - 1) / MOST_DIGIT_BITS + 1;
	unsigned digit_bits = (key_bits - 1) / passes + 1;
	for (unsigned pass = 0; pass < passes; pass++) {
		struct mixer_run *sorted = spare;
		sort_by_digit(runs, mixer->runs.count, pass * digit_bits, digit_bits, sorted);
		spare = runs;
		runs = sorted;
	}
	return runs;
}

/* Returns the number of runs that lie before the horizon. */
static size_t copy_runs(const struct mixer_run *runs, const struct listing *listing, size_t count,
			struct lane_reader *const *lanes, struct mix *mix)
{
	uint64_t *out = mix->words.items, first_ticket = listing->first_ticket;
	size_t copied = 0, changes = 0, previous = SIZE_MAX, key_limit = listing->horizon - first_ticket;
	for (; copied < count && runs[copied].key < key_limit; copied++) {
		struct mixer_run run = runs[copied];
		struct lane_reader *lane = lanes[run.place];
		const uint64_t *words = lane_reader_word(lane, run.position);
		bool changes_lane = run.place != previous;
		previous = run.place;
		*out = ledger_lane_word(lane->index);
		out += changes_lane;
		changes += changes_lane;
		size_t readable_bytes =
			MIN(lane->safe_head - run.position, lane_reader_bytes_to_end(lane, run.position));
		if (LIKELY(run.words <= COPY_WORDS) && LIKELY(readable_bytes >= COPY_WORDS * sizeof *words))
			memcpy(out, words, COPY_WORDS * sizeof *words);
		else
			memcpy(out, words, run.words * sizeof *words);
		out += run.words;
		lane->tail = run.position + run.words * sizeof *words;
		lane->ticket = first_ticket + run.key;
	}
	mix->words.count = out - mix->words.items;
	mix->lane_changes = changes;
	return copied;
}

/* Tickets may be a count or a time, so how many make a good mix is learnt from the previous one. A mix that was small
 * for want of records tells nothing. */
static void adjust_span(struct mixer *mixer, const struct listing *listing, bool has_more)
{
	uint64_t span = mixer->ticket_span;
	if (listing->words > GOOD_MIX_WORDS || (has_more && listing->horizon - listing->first_ticket == span))
		mixer->ticket_span = MIN(span * GOOD_MIX_WORDS / MAX(listing->words, GOOD_MIX_WORDS / 8), UINT32_MAX);
}

bool mixer_mix(struct mixer *mixer, const lane_queue *queue, struct mix *mix)
{
	const struct lane_reader *earliest = lane_queue_earliest(queue);
	if (!earliest || earliest->tail >= earliest->pause || !mixer_pays(mixer, queue))
		return false;
	ARRAY_RESERVE(&mixer->runs, MOST_MIX_WORDS);
	struct listing listing;
	for (mixer->ticket_span += !mixer->ticket_span; !list_runs(mixer, queue, earliest->ticket, &listing);)
		if (!(mixer->ticket_span /= 8))
			return false;
	if (listing.horizon == listing.first_ticket)
		return false;

	ARRAY_RESERVE(&mixer->spare_runs, mixer->runs.count);
	ARRAY_RESERVE(&mix->words, listing.words + COPY_WORDS);
	size_t copied = copy_runs(sort_runs(mixer), &listing, mixer->runs.count, queue->items, mix);
	mixer->run_words = mix->words.count / MAX(copied, 1);
	mix->tails.count = 0;
	for (size_t place = 0; place < queue->count; place++) {
		lane_reader_find_record(queue->items[place]);
		*ARRAY_APPEND(&mix->tails) = queue->items[place]->tail;
	}
	adjust_span(mixer, &listing, lane_queue_earliest(queue) != NULL);
	return copied != 0;
}
