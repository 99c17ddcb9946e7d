#include "analyze/fleet/push_queue.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "analyze/fleet/messages.h"
#include "common/base/macros.h"
#include "common/base/units.h"

enum { PROFILE_LIMIT = 64, LIMIT_BYTES = 16 << 20, SILENCE_MS = 60000 };

void push_queue_deinit(struct push_queue *queue)
{
	push_queue_report(queue, true);
	while (queue->profiles.count)
		push_queue_remove(queue, 0);
	free(queue->profiles.items);
}

void push_queue_add(struct push_queue *queue, const struct queued_profile *profile, bool first_is_in_use)
{
	while (queue->profiles.count > first_is_in_use &&
	       (queue->profiles.count >= PROFILE_LIMIT || queue->bytes + profile->body.length > LIMIT_BYTES))
		push_queue_drop(queue, first_is_in_use, "the queue is full, because the server is down or slow");
	struct queued_profile *added = ARRAY_APPEND(&queue->profiles);
	*added = *profile;
	added->body.capacity = added->body.length;
	added->body.bytes = must_realloc(added->body.bytes, added->body.length, 1);
	queue->bytes += added->body.length;
}

void push_queue_remove(struct push_queue *queue, size_t index)
{
	struct queued_profile *profile = &queue->profiles.items[index];
	queue->bytes -= profile->body.length;
	buffer_deinit(&profile->body);
	memmove(profile, profile + 1, (--queue->profiles.count - index) * sizeof *profile);
}

void push_queue_drop(struct push_queue *queue, size_t index, const char *reason)
{
	const struct push_interval *interval = &queue->profiles.items[index].interval;
	if (strcmp(reason, queue->reason.text) != 0) {
		push_queue_report(queue, true);
		error_set(&queue->reason, "%s", reason);
		queue->silent_until_ms = 0;
	}
	if (!queue->dropped_count++)
		queue->dropped = (struct push_interval){ .from_unix_ms = UINT64_MAX };
	queue->dropped.from_unix_ms = MIN(queue->dropped.from_unix_ms, interval->from_unix_ms);
	queue->dropped.until_unix_ms = MAX(queue->dropped.until_unix_ms, interval->until_unix_ms);
	queue->dropped.allocations += interval->allocations;
	queue->dropped.allocated_bytes += interval->allocated_bytes;
	push_queue_remove(queue, index);
}

static struct figure format_time_of_day(uint64_t unix_ms)
{
	struct figure figure = { "" };
	struct tm local;
	if (localtime_r(&(time_t){ (time_t)(unix_ms / 1000) }, &local))
		strftime(figure.text, sizeof figure.text, "%T", &local);
	return figure;
}

void push_queue_report(struct push_queue *queue, bool urgent)
{
	const struct push_interval *dropped = &queue->dropped;
	if (!queue->dropped_count || (!urgent && monotonic_ms() < queue->silent_until_ms))
		return;
	say("dropped %s from %s to %s, with %s of %s: %s", format_amount(queue->dropped_count, "profile").text,
	    format_time_of_day(dropped->from_unix_ms).text, format_time_of_day(dropped->until_unix_ms).text,
	    format_amount(dropped->allocations, "allocation").text, format_bytes(dropped->allocated_bytes).text,
	    queue->reason.text);
	queue->dropped_count = 0;
	queue->silent_until_ms = monotonic_ms() + SILENCE_MS;
}
