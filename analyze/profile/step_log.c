/* A stretch is stored as a mask of its fields that are not 0, and then those, as zigzag varints. */
#include "analyze/profile/step_log.h"

#include <string.h>

#include "common/base/cursor.h"
#include "common/base/macros.h"
#include "common/base/varint.h"

/* Each is a difference, so that most are 0. Those that say whether anything changed come last. */
enum field {
	FIELD_SILENCE,
	FIELD_LENGTH,
	FIELD_EMPTIES,
	FIELD_RESIDENT,
	FIELD_LIVE,
	FIELD_HIGH = FIELD_LIVE + GAUGE_COUNT,
	FIELD_COUNT = FIELD_HIGH + GAUGE_COUNT
};

_Static_assert(FIELD_COUNT <= 8, "the mask is one byte");

void step_log_deinit(struct step_log *log)
{
	buffer_deinit(&log->bytes);
}

static size_t write_open(struct step_log *log)
{
	const struct step *step = &log->open.last, *before = &log->written.last;
	int64_t fields[FIELD_COUNT] = { [FIELD_SILENCE] = (int64_t)(log->open.start_ms - before->ms),
					[FIELD_LENGTH] = (int64_t)(step->ms - log->open.start_ms),
					[FIELD_EMPTIES] = log->open.empties,
					[FIELD_RESIDENT] = step->resident - before->resident };
	for (enum gauge gauge = 0; gauge < GAUGE_COUNT; gauge++) {
		fields[FIELD_LIVE + gauge] = step->live[gauge] - before->live[gauge];
		fields[FIELD_HIGH + gauge] = step->high[gauge] - step->live[gauge];
	}
	unsigned mask = 0;
	for (unsigned field = 0; field < FIELD_COUNT; field++)
		mask |= (unsigned)(fields[field] != 0) << field;
	bool is_first = !(log->dropped_bytes + log->bytes.length);
	if (!(mask >> FIELD_EMPTIES) && !is_first && !log->written.empties)
		return 0;
	uint8_t packed[1 + FIELD_COUNT * VARINT_MAX_BYTES] = { mask }, *end = packed + 1;
	for (unsigned field = 0; field < FIELD_COUNT; field++)
		if (fields[field])
			end = write_varint(end, (uint64_t)fields[field] << 1 ^ (uint64_t)(fields[field] >> 63));
	buffer_append(&log->bytes, packed, end - packed);
	log->written = log->open;
	return end - packed;
}

size_t step_log_add(struct step_log *log, const struct step *step)
{
	struct step next = *step;
	size_t added = 0;
	bool merges = log->is_open && next.ms <= log->latest_ms;
	next.ms = MAX(next.ms, log->latest_ms);
	for (enum gauge gauge = 0; merges && gauge < GAUGE_COUNT; gauge++)
		next.high[gauge] = MAX(next.high[gauge], log->open.last.high[gauge]);
	if (!merges) {
		added = log->is_open ? write_open(log) : 0;
		log->open = (struct stretch_of_steps){ .start_ms = log->is_open ? log->latest_ms : next.ms };
	}
	log->open.last = next;
	log->latest_ms = next.ms;
	log->is_open = true;
	return added;
}

size_t step_log_pause(struct step_log *log, bool empties)
{
	if (!log->is_open)
		return 0;
	log->is_open = false;
	log->open.empties = empties;
	return write_open(log);
}

bool step_log_next(const struct step_log *log, struct step_cursor *cursor)
{
	size_t at = cursor->offset - log->dropped_bytes;
	if (at == log->bytes.length)
		return false;
	struct cursor packed = cursor_over(log->bytes.bytes + at, log->bytes.length - at);
	int64_t fields[FIELD_COUNT] = { 0 };
	for (unsigned mask = *packed.pos++; mask; mask &= mask - 1) {
		uint64_t zigzag = 0;
		cursor_varint(&packed, &zigzag);
		fields[__builtin_ctz(mask)] = (int64_t)(zigzag >> 1 ^ -(zigzag & 1));
	}
	cursor->offset += log->bytes.length - at - cursor_left(&packed);
	struct stretch_of_steps *stretch = &cursor->stretch;
	stretch->start_ms = stretch->last.ms + fields[FIELD_SILENCE];
	stretch->last.ms = stretch->start_ms + fields[FIELD_LENGTH];
	stretch->empties = fields[FIELD_EMPTIES];
	stretch->last.resident += fields[FIELD_RESIDENT];
	for (enum gauge gauge = 0; gauge < GAUGE_COUNT; gauge++) {
		stretch->last.live[gauge] += fields[FIELD_LIVE + gauge];
		stretch->last.high[gauge] = stretch->last.live[gauge] + fields[FIELD_HIGH + gauge];
	}
	return true;
}

size_t step_log_drop_before(struct step_log *log, uint64_t ms)
{
	for (struct step_cursor next = log->oldest; step_log_next(log, &next) && next.stretch.last.ms < ms;)
		log->oldest = next;
	size_t dropped = log->oldest.offset - log->dropped_bytes;
	if (!dropped)
		return 0;
	struct buffer rest = { 0 };
	if (log->bytes.length > dropped)
		buffer_append(&rest, log->bytes.bytes + dropped, log->bytes.length - dropped);
	buffer_deinit(&log->bytes);
	log->bytes = rest;
	log->dropped_bytes += dropped;
	return dropped;
}
