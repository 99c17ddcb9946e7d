#include "analyze/replay/arranger.h"

#include <stdlib.h>

#include "common/base/macros.h"
#include "common/base/memory.h"

enum {
	/* Threads may move the live total by this share of its peak, or by this many bytes if that is more. */
	DRIFT_DIVISOR = 100,
	LEAST_DRIFT_BYTES = 64 << 10,
	/* With two ends of runs, three waits, a new thread and an old size. */
	MOST_ENTRIES_PER_CALL = 8,
	NO_SEAT = -1,
};

/* Entries are numbered through all batches, from 1. */
struct seat {
	uint64_t last_entry;              /* The one that closed its latest run of calls. */
	int64_t balance, lowest, highest; /* What it has added to the live total in this step. */
	bool has_called, needs_new_thread;
};

struct arranger {
	struct score *score;
	const struct survey *survey;
	uint64_t *last_call; /* For each slot, the entry that last used it. */
	struct seat *seats;
	int seat; /* Whose run of calls is open. */
	bool main_has_ended, met_stranger;
	uint64_t calls;

	uint64_t batch_start;
	uint32_t entry_count, gate_count, start_count;
	uint32_t entry_seats[SCORE_ENTRIES];

	uint64_t step_start;
	uint32_t step_gate; /* Opens when the previous step is done. */
	ARRAY(uint32_t) step_seats;
	int64_t summed_swing, widest_swing, drift_limit;
};

struct arranger *arranger_create(struct score *score, const struct survey *survey)
{
	struct arranger *arranger = must_calloc(1, sizeof *arranger);
	score->slot_count = survey->facts.slot_count;
	score->seat_count = survey->lane_count + 1;
	arranger->score = score;
	arranger->survey = survey;
	arranger->last_call = must_calloc(score->slot_count, sizeof *arranger->last_call);
	arranger->seats = must_calloc(score->seat_count, sizeof *arranger->seats);
	arranger->seat = NO_SEAT;
	arranger->batch_start = arranger->step_start = 1;
	arranger->drift_limit = MAX(survey->peak_live_bytes / DRIFT_DIVISOR, LEAST_DRIFT_BYTES);
	return arranger;
}

void arranger_destroy(struct arranger **arranger)
{
	free((*arranger)->last_call);
	free((*arranger)->seats);
	free((*arranger)->step_seats.items);
	free(*arranger);
}

ALWAYS_INLINE uint64_t append(struct arranger *arranger, struct entry entry)
{
	arranger->entry_seats[arranger->entry_count] = arranger->seat;
	arranger->score->entries[arranger->entry_count] = entry;
	return arranger->batch_start + arranger->entry_count++;
}

static struct entry *entry_numbered(struct arranger *arranger, uint64_t number)
{
	return &arranger->score->entries[number - arranger->batch_start];
}

static uint32_t add_gate(struct arranger *arranger, uint32_t arrivals)
{
	atomic_init(&arranger->score->gates[++arranger->gate_count], arrivals * GATE_ARRIVAL);
	return arranger->gate_count;
}

static void close_run(struct arranger *arranger)
{
	if (arranger->seat != NO_SEAT)
		arranger->seats[arranger->seat].last_entry = append(arranger, (struct entry){ .kind = CUE_END });
	arranger->seat = NO_SEAT;
}

static NOINLINE void open_run(struct arranger *arranger, int index)
{
	close_run(arranger);
	struct seat *seat = &arranger->seats[index];
	arranger->seat = index;
	if (seat->last_entry < arranger->batch_start) {
		arranger->score->starts[arranger->start_count++] = (struct start){ index, arranger->entry_count };
	} else {
		struct entry *last = entry_numbered(arranger, seat->last_entry);
		last->kind = CUE_JUMP;
		last->slot = arranger->entry_count;
	}
	if (seat->last_entry < arranger->step_start) {
		*ARRAY_APPEND(&arranger->step_seats) = index;
		seat->balance = seat->lowest = seat->highest = 0;
		if (arranger->step_gate)
			append(arranger, (struct entry){ .kind = CUE_WAIT, .slot = arranger->step_gate });
	}
	if (seat->needs_new_thread)
		append(arranger, (struct entry){ .kind = CUE_NEW_THREAD });
	seat->needs_new_thread = false;
	seat->has_called = true;
}

static void begin_step(struct arranger *arranger, uint32_t gate)
{
	arranger->step_gate = gate;
	arranger->step_start = arranger->batch_start + arranger->entry_count;
	arranger->step_seats.count = 0;
	arranger->summed_swing = arranger->widest_swing = 0;
}

static NOINLINE void next_step(struct arranger *arranger)
{
	close_run(arranger);
	uint32_t gate = add_gate(arranger, arranger->step_seats.count);
	for (size_t i = 0; i < arranger->step_seats.count; i++)
		entry_numbered(arranger, arranger->seats[arranger->step_seats.items[i]].last_entry)->gate = gate;
	begin_step(arranger, gate);
}

/* The first thread of the first lane is the program's main thread, which allocators treat apart. */
ALWAYS_INLINE int seat_of(const struct arranger *arranger, uint32_t lane)
{
	return lane == 0 && !arranger->main_has_ended ? MAIN_SEAT : (int)lane + 1;
}

static void change_thread(struct arranger *arranger, uint32_t lane)
{
	if (lane >= arranger->survey->lane_count)
		return;
	int index = seat_of(arranger, lane);
	close_run(arranger);
	if (index == MAIN_SEAT)
		arranger->main_has_ended = arranger->seats[index].has_called;
	else
		arranger->seats[index].needs_new_thread = arranger->seats[index].has_called;
}

/* Whatever the order of a step's threads, at each point of one thread's calls the live total is off by at most the
 * swings of the others. Returns whether the step stays within the limit. */
ALWAYS_INLINE bool add_to_balance(struct arranger *arranger, struct seat *seat, int64_t bytes)
{
	seat->balance += bytes;
	if (seat->balance >= seat->lowest && seat->balance <= seat->highest)
		return true;
	arranger->summed_swing -= seat->highest - seat->lowest;
	seat->lowest = MIN(seat->lowest, seat->balance);
	seat->highest = MAX(seat->highest, seat->balance);
	arranger->summed_swing += seat->highest - seat->lowest;
	arranger->widest_swing = MAX(arranger->widest_swing, seat->highest - seat->lowest);
	return arranger->summed_swing - arranger->widest_swing <= arranger->drift_limit;
}

static NOINLINE void wait_for(struct arranger *arranger, uint64_t entry)
{
	uint32_t gate = entry_numbered(arranger, entry)->gate = add_gate(arranger, 1);
	append(arranger, (struct entry){ .kind = CUE_WAIT, .slot = gate });
}

ALWAYS_INLINE void add_call(struct arranger *arranger, const struct call *call)
{
	int index = seat_of(arranger, call->lane);
	int64_t bytes = (int64_t)(call->size - call->old_size);
	if (index != arranger->seat)
		open_run(arranger, index);
	if (UNLIKELY(!add_to_balance(arranger, &arranger->seats[index], bytes))) {
		next_step(arranger);
		open_run(arranger, index);
		add_to_balance(arranger, &arranger->seats[index], bytes);
	}
	uint64_t previous = arranger->last_call[call->slot];
	if (previous >= arranger->step_start && (int)arranger->entry_seats[previous - arranger->batch_start] != index)
		wait_for(arranger, previous);
	if (call->kind == CALL_REALLOC)
		append(arranger, (struct entry){ .size = call->old_size, .kind = CUE_OLD_SIZE });
	arranger->last_call[call->slot] =
		append(arranger, (struct entry){ call->size, call->kind, call->alignment_log2, call->slot, 0 });
	arranger->calls++;
}

/* A batch also ends at the peak, so that the replay reaches it exactly and its resident size is read there. */
ALWAYS_INLINE bool batch_must_end(const struct arranger *arranger)
{
	return arranger->entry_count > SCORE_ENTRIES - 2 * MOST_ENTRIES_PER_CALL ||
	       (arranger->calls == arranger->survey->calls_to_peak && arranger->entry_count);
}

size_t arranger_add(struct arranger *arranger, const struct call *calls, size_t count)
{
	const struct survey *survey = arranger->survey;
	size_t taken = 0;
	for (; taken < count && !batch_must_end(arranger); taken++) {
		const struct call *call = &calls[taken];
		if (UNLIKELY(call->kind == CUE_NEW_THREAD))
			change_thread(arranger, call->lane);
		else if (UNLIKELY(call->lane >= survey->lane_count || call->slot >= survey->facts.slot_count))
			arranger->met_stranger = true;
		else
			add_call(arranger, call);
	}
	return taken;
}

void arranger_finish_batch(struct arranger *arranger)
{
	close_run(arranger);
	arranger->score->start_count = arranger->start_count;
	arranger->batch_start += arranger->entry_count;
	arranger->entry_count = arranger->gate_count = arranger->start_count = 0;
	begin_step(arranger, 0);
}

bool arranger_met_stranger(const struct arranger *arranger)
{
	return arranger->met_stranger;
}
