#include "analyze/replay/scheduler.h"

#include <stdlib.h>

#include "common/base/macros.h"
#include "common/base/memory.h"

enum {
	/* Threads may move the live total by this share of its peak, or by this many bytes if that is more. */
	DRIFT_DIVISOR = 100,
	LEAST_DRIFT_BYTES = 64 << 10,
	/* With two ends of runs, three waits, a new thread and an old size. */
	MOST_ENTRIES_PER_CALL = 8,
	NO_WORKER = -1,
};

/* Entries are numbered through all batches, from 1. */
struct worker {
	uint64_t last_entry;              /* The one that closed its latest run of calls. */
	int64_t balance, lowest, highest; /* What it has added to the live total in this step. */
	bool has_called, needs_new_thread;
};

struct scheduler {
	struct mailbox *mailbox;
	const struct survey *survey;
	uint64_t *last_call; /* For each slot, the entry that last used it. */
	struct worker *workers;
	int worker; /* Whose run of calls is open. */
	bool main_has_ended, met_unexpected_call;
	uint64_t calls;

	uint64_t batch_start;
	uint32_t entry_count, gate_count, start_count;
	uint32_t entry_workers[BATCH_ENTRIES];

	uint64_t step_start;
	uint32_t step_gate; /* Opens when the previous step is done. */
	ARRAY(uint32_t) step_workers;
	int64_t summed_swing, widest_swing, drift_limit;
};

struct scheduler *scheduler_create(struct mailbox *mailbox, const struct survey *survey)
{
	struct scheduler *scheduler = must_calloc(1, sizeof *scheduler);
	mailbox->slot_count = survey->facts.slot_count;
	mailbox->worker_count = survey->lane_count + 1;
	scheduler->mailbox = mailbox;
	scheduler->survey = survey;
	scheduler->last_call = must_calloc(mailbox->slot_count, sizeof *scheduler->last_call);
	scheduler->workers = must_calloc(mailbox->worker_count, sizeof *scheduler->workers);
	scheduler->worker = NO_WORKER;
	scheduler->batch_start = scheduler->step_start = 1;
	scheduler->drift_limit = MAX(survey->peak_live_bytes / DRIFT_DIVISOR, LEAST_DRIFT_BYTES);
	return scheduler;
}

void scheduler_destroy(struct scheduler **scheduler)
{
	free((*scheduler)->last_call);
	free((*scheduler)->workers);
	free((*scheduler)->step_workers.items);
	free(*scheduler);
}

ALWAYS_INLINE uint64_t append(struct scheduler *scheduler, struct entry entry)
{
	scheduler->entry_workers[scheduler->entry_count] = scheduler->worker;
	scheduler->mailbox->entries[scheduler->entry_count] = entry;
	return scheduler->batch_start + scheduler->entry_count++;
}

static struct entry *entry_numbered(struct scheduler *scheduler, uint64_t number)
{
	return &scheduler->mailbox->entries[number - scheduler->batch_start];
}

static uint32_t add_gate(struct scheduler *scheduler, uint32_t arrivals)
{
	atomic_init(&scheduler->mailbox->gates[++scheduler->gate_count], arrivals * GATE_ARRIVAL);
	return scheduler->gate_count;
}

static void close_run(struct scheduler *scheduler)
{
	if (scheduler->worker != NO_WORKER)
		scheduler->workers[scheduler->worker].last_entry =
			append(scheduler, (struct entry){ .type = DIRECTIVE_END });
	scheduler->worker = NO_WORKER;
}

static NOINLINE void open_run(struct scheduler *scheduler, int index)
{
	close_run(scheduler);
	struct worker *worker = &scheduler->workers[index];
	scheduler->worker = index;
	if (worker->last_entry < scheduler->batch_start) {
		scheduler->mailbox->starts[scheduler->start_count++] = (struct start){ index, scheduler->entry_count };
	} else {
		struct entry *last = entry_numbered(scheduler, worker->last_entry);
		last->type = DIRECTIVE_JUMP;
		last->slot = scheduler->entry_count;
	}
	if (worker->last_entry < scheduler->step_start) {
		*ARRAY_APPEND(&scheduler->step_workers) = index;
		worker->balance = worker->lowest = worker->highest = 0;
		if (scheduler->step_gate)
			append(scheduler, (struct entry){ .type = DIRECTIVE_WAIT, .slot = scheduler->step_gate });
	}
	if (worker->needs_new_thread)
		append(scheduler, (struct entry){ .type = DIRECTIVE_NEW_THREAD });
	worker->needs_new_thread = false;
	worker->has_called = true;
}

static void begin_step(struct scheduler *scheduler, uint32_t gate)
{
	scheduler->step_gate = gate;
	scheduler->step_start = scheduler->batch_start + scheduler->entry_count;
	scheduler->step_workers.count = 0;
	scheduler->summed_swing = scheduler->widest_swing = 0;
}

static NOINLINE void next_step(struct scheduler *scheduler)
{
	close_run(scheduler);
	uint32_t gate = add_gate(scheduler, scheduler->step_workers.count);
	for (size_t i = 0; i < scheduler->step_workers.count; i++)
		entry_numbered(scheduler, scheduler->workers[scheduler->step_workers.items[i]].last_entry)->gate = gate;
	begin_step(scheduler, gate);
}

/* The first thread of the first lane is the program's main thread, which allocators treat apart. */
ALWAYS_INLINE int worker_of(const struct scheduler *scheduler, uint32_t lane)
{
	return lane == 0 && !scheduler->main_has_ended ? MAIN_WORKER : (int)lane + 1;
}

static void change_thread(struct scheduler *scheduler, uint32_t lane)
{
	if (lane >= scheduler->survey->lane_count)
		return;
	int index = worker_of(scheduler, lane);
	close_run(scheduler);
	if (index == MAIN_WORKER)
		scheduler->main_has_ended = scheduler->workers[index].has_called;
	else
		scheduler->workers[index].needs_new_thread = scheduler->workers[index].has_called;
}

/* Whatever the order of a step's threads, at each point of one thread's calls the live total is off by at most the
 * swings of the others. Returns whether the step stays within the limit. */
ALWAYS_INLINE bool add_to_balance(struct scheduler *scheduler, struct worker *worker, int64_t bytes)
{
	worker->balance += bytes;
	if (worker->balance >= worker->lowest && worker->balance <= worker->highest)
		return true;
	scheduler->summed_swing -= worker->highest - worker->lowest;
	worker->lowest = MIN(worker->lowest, worker->balance);
	worker->highest = MAX(worker->highest, worker->balance);
	scheduler->summed_swing += worker->highest - worker->lowest;
	scheduler->widest_swing = MAX(scheduler->widest_swing, worker->highest - worker->lowest);
	return scheduler->summed_swing - scheduler->widest_swing <= scheduler->drift_limit;
}

static NOINLINE void wait_for(struct scheduler *scheduler, uint64_t entry)
{
	uint32_t gate = entry_numbered(scheduler, entry)->gate = add_gate(scheduler, 1);
	append(scheduler, (struct entry){ .type = DIRECTIVE_WAIT, .slot = gate });
}

ALWAYS_INLINE void add_call(struct scheduler *scheduler, const struct call *call)
{
	int index = worker_of(scheduler, call->lane);
	int64_t bytes = (int64_t)(call->size - call->old_size);
	if (index != scheduler->worker)
		open_run(scheduler, index);
	if (UNLIKELY(!add_to_balance(scheduler, &scheduler->workers[index], bytes))) {
		next_step(scheduler);
		open_run(scheduler, index);
		add_to_balance(scheduler, &scheduler->workers[index], bytes);
	}
	uint64_t previous = scheduler->last_call[call->slot];
	if (previous >= scheduler->step_start &&
	    (int)scheduler->entry_workers[previous - scheduler->batch_start] != index)
		wait_for(scheduler, previous);
	if (call->type == CALL_REALLOC)
		append(scheduler, (struct entry){ .size = call->old_size, .type = DIRECTIVE_OLD_SIZE });
	scheduler->last_call[call->slot] =
		append(scheduler, (struct entry){ call->size, call->type, call->alignment_log2, call->slot, 0 });
	scheduler->calls++;
}

/* A batch also ends at the peak, so that the replay reaches it exactly and its resident size is read there. */
ALWAYS_INLINE bool batch_must_end(const struct scheduler *scheduler)
{
	return scheduler->entry_count > BATCH_ENTRIES - 2 * MOST_ENTRIES_PER_CALL ||
	       (scheduler->calls == scheduler->survey->calls_to_peak && scheduler->entry_count);
}

size_t scheduler_add(struct scheduler *scheduler, const struct call *calls, size_t count)
{
	const struct survey *survey = scheduler->survey;
	size_t taken = 0;
	for (; taken < count && !batch_must_end(scheduler); taken++) {
		const struct call *call = &calls[taken];
		if (UNLIKELY(call->type == DIRECTIVE_NEW_THREAD))
			change_thread(scheduler, call->lane);
		else if (UNLIKELY(call->lane >= survey->lane_count || call->slot >= survey->facts.slot_count))
			scheduler->met_unexpected_call = true;
		else
			add_call(scheduler, call);
	}
	return taken;
}

void scheduler_finish_batch(struct scheduler *scheduler)
{
	close_run(scheduler);
	scheduler->mailbox->start_count = scheduler->start_count;
	scheduler->batch_start += scheduler->entry_count;
	scheduler->entry_count = scheduler->gate_count = scheduler->start_count = 0;
	begin_step(scheduler, 0);
}

bool scheduler_met_unexpected_call(const struct scheduler *scheduler)
{
	return scheduler->met_unexpected_call;
}
