#include "analyze/profile/run_sweep.h"

#include <stdlib.h>
#include <string.h>

#include "analyze/profile/step_log.h"
#include "common/base/macros.h"

enum { FEWEST_LOWS_TO_DROP = 4096 };

/* A key is a time, doubled. It has 1 added for just after that time, when the stretches that start at it have begun. */
static uint64_t key_of(uint64_t ms, bool is_after)
{
	return ms << 1 | is_after;
}

/* The sweep's least total at a time, which has not been as low since. */
struct low {
	uint64_t key;
	int64_t bytes;
};

struct process {
	struct step_log log;
	struct step_cursor cursor; /* Its stretch is the next to begin or end. */
	bool is_queued, is_inside;
	/* What it adds to the sweep's sums of these names. */
	int64_t least[GAUGE_COUNT], most_bytes;
	struct timeline_point latest;
	int64_t least_inside[GAUGE_COUNT]; /* What it added during the stretch that has just ended. */
	struct pin pins[GAUGE_COUNT];
};

struct peak {
	int64_t bytes;
	uint64_t ms, others_key;
	const struct process *high; /* The one that counts with its highest, or NULL. */
	int64_t high_bytes;
	bool is_pinned;
};

/* The start or the end of a stretch. */
struct edge {
	uint64_t key;
	struct process *process;
};

struct run_sweep {
	struct process *processes;
	size_t process_count;
	size_t log_bytes, least_batch_bytes, next_batch_bytes;
	ARRAY(struct edge) edges; /* A binary heap. */
	ARRAY(struct process *) ending;
	ARRAY(struct low) lows[GAUGE_COUNT]; /* Rising in time and in bytes. */
	size_t low_limit;
	int64_t least[GAUGE_COUNT], most_bytes;
	struct timeline_point latest;
	bool has_fallen; /* A process has gone since the timeline's last point. */
	struct peak peaks[GAUGE_COUNT];
	struct sweep_result result;
};

struct run_sweep *run_sweep_create(size_t process_count, size_t batch_bytes)
{
	struct run_sweep *sweep = must_calloc(1, sizeof *sweep);
	sweep->processes = must_calloc(process_count, sizeof *sweep->processes);
	sweep->process_count = process_count;
	sweep->next_batch_bytes = sweep->least_batch_bytes = batch_bytes;
	sweep->peaks[GAUGE_HEAP].bytes = -1;
	return sweep;
}

void run_sweep_destroy(struct run_sweep *sweep)
{
	if (!sweep)
		return;
	for (size_t i = 0; i < sweep->process_count; i++)
		step_log_deinit(&sweep->processes[i].log);
	timeline_deinit(&sweep->result.timeline);
	free(sweep->processes);
	free(sweep->edges.items);
	free(sweep->ending.items);
	for (enum gauge gauge = 0; gauge < GAUGE_COUNT; gauge++)
		free(sweep->lows[gauge].items);
	free(sweep);
}

void run_sweep_add(struct run_sweep *sweep, size_t process, const struct step *step)
{
	sweep->log_bytes += step_log_add(&sweep->processes[process].log, step);
}

void run_sweep_pause(struct run_sweep *sweep, size_t process, bool empties)
{
	sweep->log_bytes += step_log_pause(&sweep->processes[process].log, empties);
}

void run_sweep_forget(struct run_sweep *sweep, size_t process)
{
	sweep->log_bytes -= sweep->processes[process].log.bytes.length;
	step_log_deinit(&sweep->processes[process].log);
	sweep->processes[process] = (struct process){ 0 };
}

static void push_edge(struct run_sweep *sweep, struct process *process, uint64_t ms, bool is_start)
{
	struct edge edge = { key_of(ms, is_start), process };
	size_t at = sweep->edges.count;
	*ARRAY_APPEND(&sweep->edges) = edge;
	for (struct edge *edges = sweep->edges.items; at && edges[(at - 1) / 2].key > edge.key; at = (at - 1) / 2)
		edges[at] = edges[(at - 1) / 2];
	sweep->edges.items[at] = edge;
}

static struct process *pop_edge(struct run_sweep *sweep)
{
	struct edge *edges = sweep->edges.items, first = edges[0], last = edges[--sweep->edges.count];
	size_t at = 0;
	for (size_t child; (child = 2 * at + 1) < sweep->edges.count; at = child) {
		child += child + 1 < sweep->edges.count && edges[child + 1].key < edges[child].key;
		if (last.key <= edges[child].key)
			break;
		edges[at] = edges[child];
	}
	edges[at] = last;
	return first.process;
}

static void queue_next_stretch(struct run_sweep *sweep, struct process *process)
{
	const struct stretch_of_steps *stretch = &process->cursor.stretch;
	process->is_inside = false;
	if ((process->is_queued = step_log_next(&process->log, &process->cursor)))
		push_edge(sweep, process, stretch->start_ms, stretch->start_ms < stretch->last.ms);
}

static void set_part(int64_t *sum, int64_t *part, int64_t value)
{
	*sum += value - *part;
	*part = value;
}

static void set_latest(struct run_sweep *sweep, struct process *process, const struct step *step)
{
	set_part(&sweep->latest.live, &process->latest.live, step->live[GAUGE_HEAP]);
	set_part(&sweep->latest.mapped, &process->latest.mapped, step->live[GAUGE_MAPPED]);
	set_part(&sweep->latest.resident, &process->latest.resident, step->resident);
}

static int64_t live_after(const struct stretch_of_steps *stretch, enum gauge gauge)
{
	return stretch->empties ? 0 : stretch->last.live[gauge];
}

static void begin_stretch(struct run_sweep *sweep, struct process *process)
{
	const struct stretch_of_steps *stretch = &process->cursor.stretch;
	for (enum gauge gauge = 0; gauge < GAUGE_COUNT; gauge++)
		set_part(&sweep->least[gauge], &process->least[gauge],
			 MIN(process->least[gauge], live_after(stretch, gauge)));
	set_part(&sweep->most_bytes, &process->most_bytes, stretch->last.high[GAUGE_HEAP]);
	process->is_inside = true;
	push_edge(sweep, process, stretch->last.ms, false);
}

/* The start of the oldest stretch that has begun and not ended, if that is earlier than `ms`. */
static uint64_t oldest_start_ms(const struct run_sweep *sweep, uint64_t ms)
{
	for (size_t i = 0; i < sweep->edges.count; i++)
		if (sweep->edges.items[i].process->is_inside)
			ms = MIN(ms, sweep->edges.items[i].process->cursor.stretch.start_ms);
	return ms;
}

static size_t first_low_after(const struct run_sweep *sweep, enum gauge gauge, uint64_t ms)
{
	return ARRAY_PARTITION_POINT(&sweep->lows[gauge], item->key < key_of(ms, true));
}

static void drop_old_lows(struct run_sweep *sweep, uint64_t ms)
{
	ms = oldest_start_ms(sweep, ms);
	sweep->low_limit = FEWEST_LOWS_TO_DROP;
	for (enum gauge gauge = 0; gauge < GAUGE_COUNT; gauge++) {
		size_t first = first_low_after(sweep, gauge, ms), count = sweep->lows[gauge].count -= first;
		if (first)
			memmove(sweep->lows[gauge].items, sweep->lows[gauge].items + first, count * sizeof(struct low));
		sweep->low_limit += 2 * count;
	}
}

/* The least total falls only when stretches begin. */
static void begin_stretches(struct run_sweep *sweep, uint64_t key)
{
	while (sweep->edges.count && sweep->edges.items[0].key == key)
		begin_stretch(sweep, pop_edge(sweep));
	if (sweep->lows[GAUGE_HEAP].count + sweep->lows[GAUGE_MAPPED].count > sweep->low_limit)
		drop_old_lows(sweep, key >> 1);
	for (enum gauge gauge = 0; gauge < GAUGE_COUNT; gauge++) {
		while (sweep->lows[gauge].count &&
		       sweep->lows[gauge].items[sweep->lows[gauge].count - 1].bytes >= sweep->least[gauge])
			sweep->lows[gauge].count--;
		*ARRAY_APPEND(&sweep->lows[gauge]) = (struct low){ key, sweep->least[gauge] };
	}
}

/* The least that the others had during the stretch that a process has just ended. */
static struct low others_of(const struct run_sweep *sweep, const struct process *process, enum gauge gauge)
{
	const struct stretch_of_steps *stretch = &process->cursor.stretch;
	size_t first = first_low_after(sweep, gauge, stretch->start_ms);
	if (!process->is_inside || first == sweep->lows[gauge].count)
		return (struct low){ key_of(stretch->last.ms, false), sweep->least[gauge] - process->least[gauge] };
	struct low low = sweep->lows[gauge].items[first];
	return (struct low){ low.key, low.bytes - process->least_inside[gauge] };
}

/* Returns the highest total that is sure to have been reached at this time, or in a stretch that ends at it. */
static int64_t watch_peak(struct run_sweep *sweep, enum gauge gauge, uint64_t ms)
{
	struct peak best = { .bytes = sweep->least[gauge], .ms = ms, .others_key = key_of(ms, false) };
	for (size_t i = 0; i < sweep->ending.count; i++) {
		const struct process *process = sweep->ending.items[i];
		int64_t high = process->cursor.stretch.last.high[gauge];
		struct low others = others_of(sweep, process, gauge);
		if (others.bytes + high > best.bytes)
			best = (struct peak){ others.bytes + high, ms, others.key, process, high, false };
	}
	if (best.bytes > sweep->peaks[gauge].bytes)
		sweep->peaks[gauge] = best;
	return best.bytes;
}

/* The latest totals of several processes are of different times, so their sum may never have been. */
static void add_point(struct run_sweep *sweep, uint64_t ms, int64_t highest)
{
	sweep->latest.ms = ms;
	struct timeline_point point = sweep->latest;
	point.live = MIN(point.live, sweep->peaks[GAUGE_HEAP].bytes);
	point.mapped = MIN(point.mapped, sweep->peaks[GAUGE_MAPPED].bytes);
	point.highest = MAX(point.live, highest);
	timeline_add(&sweep->result.timeline, &point);
	if (point.resident > sweep->result.at_peak_resident.resident)
		sweep->result.at_peak_resident = point;
	sweep->has_fallen = false;
}

/* Only changes are kept, so a drawing needs to be told where a level stretch begins and ends. */
static void add_level_points(struct run_sweep *sweep, uint64_t until_ms)
{
	if (sweep->has_fallen && sweep->latest.ms + 1 < until_ms)
		add_point(sweep, sweep->latest.ms + 1, 0);
	if (sweep->result.timeline.points.count && sweep->latest.ms < until_ms)
		add_point(sweep, until_ms, 0);
}

static void end_stretches(struct run_sweep *sweep, uint64_t ms)
{
	uint64_t latest_start_ms = 0;
	for (sweep->ending.count = 0; sweep->edges.count && sweep->edges.items[0].key == key_of(ms, false);) {
		struct process *process = *ARRAY_APPEND(&sweep->ending) = pop_edge(sweep);
		latest_start_ms = MAX(latest_start_ms, process->cursor.stretch.start_ms);
	}
	add_level_points(sweep, MIN(latest_start_ms, ms - (ms > 0)));
	for (size_t i = 0; i < sweep->ending.count; i++) {
		struct process *process = sweep->ending.items[i];
		const struct stretch_of_steps *stretch = &process->cursor.stretch;
		memcpy(process->least_inside, process->least, sizeof process->least);
		for (enum gauge gauge = 0; gauge < GAUGE_COUNT; gauge++)
			set_part(&sweep->least[gauge], &process->least[gauge], live_after(stretch, gauge));
		set_latest(sweep, process, &stretch->last);
	}
	sweep->result.most_bytes = MAX(sweep->result.most_bytes, sweep->most_bytes);
	watch_peak(sweep, GAUGE_MAPPED, ms);
	add_point(sweep, ms, watch_peak(sweep, GAUGE_HEAP, ms));
	for (size_t i = 0; i < sweep->ending.count; i++) {
		struct process *process = sweep->ending.items[i];
		set_part(&sweep->most_bytes, &process->most_bytes, process->least[GAUGE_HEAP]);
		if (process->cursor.stretch.empties) {
			set_latest(sweep, process, &(struct step){ 0 });
			sweep->has_fallen = true;
		}
		queue_next_stretch(sweep, process);
	}
}

/* How the process counted at that time. */
static struct pin pin_at(const struct process *process, enum gauge gauge, uint64_t key)
{
	uint64_t ms = key >> 1;
	struct step_cursor cursor = process->log.oldest;
	struct pin pin = { MIN(ms, process->log.latest_ms), live_after(&cursor.stretch, gauge), false };
	while (step_log_next(&process->log, &cursor) && cursor.stretch.last.ms <= ms)
		pin.bytes = live_after(&cursor.stretch, gauge);
	const struct stretch_of_steps *around = &cursor.stretch;
	if (key_of(around->start_ms, true) > key || around->last.ms <= ms)
		return pin;
	if (live_after(around, gauge) < pin.bytes)
		return (struct pin){ around->last.ms, live_after(around, gauge), false };
	return (struct pin){ around->start_ms, pin.bytes, false };
}

static void pin_peak(struct run_sweep *sweep, enum gauge gauge)
{
	struct peak *peak = &sweep->peaks[gauge];
	for (size_t i = 0; !peak->is_pinned && peak->bytes > 0 && i < sweep->process_count; i++) {
		struct process *process = &sweep->processes[i];
		process->pins[gauge] = process == peak->high ? (struct pin){ peak->ms, peak->high_bytes, true }
							     : pin_at(process, gauge, peak->others_key);
	}
	peak->is_pinned = true;
}

static void sweep_before(struct run_sweep *sweep, uint64_t end_ms)
{
	for (size_t i = 0; i < sweep->process_count; i++)
		if (!sweep->processes[i].is_queued)
			queue_next_stretch(sweep, &sweep->processes[i]);
	while (sweep->edges.count && sweep->edges.items[0].key >> 1 < end_ms) {
		uint64_t key = sweep->edges.items[0].key;
		if (key & 1)
			begin_stretches(sweep, key);
		else
			end_stretches(sweep, key >> 1);
	}
	for (enum gauge gauge = 0; gauge < GAUGE_COUNT; gauge++)
		pin_peak(sweep, gauge);
}

void run_sweep_advance(struct run_sweep *sweep, uint64_t ms)
{
	if (sweep->log_bytes < sweep->next_batch_bytes)
		return;
	for (size_t i = 0; i < sweep->process_count; i++)
		ms = MIN(ms, step_log_known_until_ms(&sweep->processes[i].log));
	sweep_before(sweep, ms);
	/* A stretch that has begun may yet turn out to hold the peak, with the others as they were during it. */
	ms = oldest_start_ms(sweep, ms);
	for (size_t i = 0; i < sweep->process_count; i++)
		sweep->log_bytes -= step_log_drop_before(&sweep->processes[i].log, ms);
	sweep->next_batch_bytes = MAX(2 * sweep->log_bytes, sweep->least_batch_bytes);
}

struct sweep_result run_sweep_finish(struct run_sweep *sweep, uint64_t end_ms)
{
	sweep_before(sweep, end_ms + 1);
	add_level_points(sweep, end_ms);
	struct sweep_result result = sweep->result;
	result.peak_ms = sweep->peaks[GAUGE_HEAP].ms;
	result.peak_bytes = MAX(sweep->peaks[GAUGE_HEAP].bytes, 0);
	sweep->result.timeline = (struct timeline){ 0 };
	return result;
}

struct pin run_sweep_pin(const struct run_sweep *sweep, size_t process, enum gauge gauge)
{
	return sweep->processes[process].pins[gauge];
}
