#include "collector/server/drain_pace.h"

#include <unistd.h>

#include "common/base/units.h"

enum {
	RISING_TICK_MS = 2,
	/* When sampling, waking up is most of the collector's work. So ticks grow to this share of the time so far. */
	SAMPLING_TICK_SHARE = 8,
	/* After this long without events, a process is looked at and written less often. */
	IDLE_AFTER_MS = 1000,
	IDLE_TICK_MS = 50,
	/* Quiet processes are looked at this often in all, but each at least once in the longest tick. */
	TICKS_PER_MS = 2,
	LONGEST_TICK_MS = 250,
	CLOSE_WATCH_MS = 150,
	FLUSH_MS = 500,
	IDLE_FLUSH_MS = 1000,
	/* A sleep ends when about this much is likely to have been sent. */
	NAP_BYTES = 256 << 10,
};

static bool is_idle(const struct recording *recording, uint64_t now_ms)
{
	return now_ms - recording->last_event_ms > IDLE_AFTER_MS;
}

/* The resident size shows what the program maps itself, and the live bytes show what is yet to be touched. */
static uint64_t memory_in_use(const struct recording *recording)
{
	return recording->ledger.live_bytes + recording->resident.pages * getpagesize();
}

/* It is below TICK_MS unless there are dozens of processes. */
static uint64_t tick_in_crowd_ms(const struct run *run)
{
	return MIN(ALIGN_DOWN(run->draining_count / TICKS_PER_MS, TICK_MS), LONGEST_TICK_MS);
}

/* Ticks fall on multiples of their step by the run's clock, so that one wake-up serves all processes. */
static uint64_t next_tick_ms(const struct recording *recording, uint64_t least_step_ms)
{
	if (flush_pace_is_rising(&recording->pace, recording->tick_ms))
		return recording->tick_ms + RISING_TICK_MS;
	uint64_t share_ms = recording->run->settings.sample_bytes ? recording->tick_ms / SAMPLING_TICK_SHARE : 0;
	uint64_t step_ms = MAX(ALIGN_DOWN(MIN(share_ms, IDLE_TICK_MS), TICK_MS), MAX(least_step_ms, TICK_MS));
	return ALIGN_UP(recording->start_ms + recording->tick_ms + 1, step_ms) - recording->start_ms;
}

bool drain_pace_tick_is_due(const struct recording *recording, uint64_t now_ms)
{
	return now_ms >= next_tick_ms(recording, TICK_MS) || !recording->resident.pages;
}

bool drain_pace_flush_is_due(const struct recording *recording, uint64_t now_ms)
{
	uint64_t pause_ms = is_idle(recording, now_ms) ? IDLE_FLUSH_MS : FLUSH_MS + tick_in_crowd_ms(recording->run);
	return now_ms - recording->flush_ms >= pause_ms || recording->part.is_bare || recording->flushes_at_exit ||
	       ledger_chunk_is_full(&recording->ledger) ||
	       flush_pace_is_urgent(&recording->pace, now_ms, memory_in_use(recording));
}

void drain_pace_note_flush(struct recording *recording, uint64_t now_ms)
{
	recording->flushes_at_exit = false;
	flush_pace_note_flush(&recording->pace, now_ms, memory_in_use(recording));
}

/* A process in a crowd is left alone for long, unless its memory has just risen. A large block wakes us to see about
 * that, at most once a tick. */
void drain_pace_plan_sleep(struct recording *recording)
{
	struct wire_header *header = recording->file.header;
	struct close_watch *watch = &recording->watch;
	/* A new mapping may be about to be touched, like a new block. */
	uint64_t now_ms = recording->ledger.now_ms, bytes = memory_in_use(recording) + recording->ledger.mappings.bytes;
	if (bytes >= watch->bytes + WIRE_LARGE_BYTES)
		watch->until_ms = now_ms + CLOSE_WATCH_MS;
	else if (watch->wants_large && !header->wants_large)
		watch->until_ms = now_ms + 1;
	watch->bytes = bytes;
	uint64_t crowd_ms = now_ms < watch->until_ms ? 0 : tick_in_crowd_ms(recording->run);
	header->wants_large = watch->wants_large = crowd_ms > TICK_MS;
	uint64_t step_ms = MAX(crowd_ms, is_idle(recording, recording->tick_ms) ? IDLE_TICK_MS : 0);
	/* A look before the next tick is due would find nothing to do, again and again. */
	uint64_t due_ms = MAX(next_tick_ms(recording, step_ms), next_tick_ms(recording, TICK_MS));
	recording->job.due_ms = run_clock_monotonic_ms(&recording->run->clock, recording->start_ms + due_ms);
}

/* Waking us costs the process microseconds, and the kernel then often gives us its processor. So we come back by
 * ourselves, before a process that keeps up its pace would call. */
void drain_pace_begin_sleep(struct recording *recording)
{
	uint64_t now_ms = monotonic_ms(), ms = now_ms - recording->sleep_ms, bytes = recording->bytes_since_sleep;
	if (bytes)
		recording->job.due_ms = MIN(recording->job.due_ms, now_ms + MAX(MAX(ms, 1) * NAP_BYTES / bytes, 1));
	recording->sleep_ms = now_ms;
	recording->bytes_since_sleep = 0;
}
