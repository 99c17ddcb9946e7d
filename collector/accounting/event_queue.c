#include "collector/accounting/event_queue.h"

ALWAYS_INLINE void count_events(const struct event_queue *queue, struct info_table *infos, uint64_t *live_bytes,
				uint64_t *highest_bytes, bool is_sampled)
{
	struct info *items = infos->items;
	bool *is_group_used = infos->is_group_used;
	uint64_t live = *live_bytes, highest = *highest_bytes;
	char *out = infos->chunks->end;
	for (const struct queued_event *event = queue->items, *end = event + queue->count; event < end; event++) {
		size_t index = event->info_and_type >> EVENT_TYPE_BITS,
		       type = event->info_and_type % (1 << EVENT_TYPE_BITS);
		struct info *info = &items[index];
		struct info_estimate estimate = is_sampled
							? infos->estimates[index]
							: (struct info_estimate){ info_size(info), FILE_WEIGHT_UNIT };
		info->counts[type]++;
		is_group_used[index / INFO_GROUP_LENGTH] = true;
		live += estimate.bytes * event_forms[type].sign;
		highest = MAX(highest, live);
		if (event->age_ms)
			info_table_add_age(infos, info->trace, event->age_ms, estimate.weight);
		out = event_write(out, type, info->event_id);
	}
	infos->chunks->end = out;
	*live_bytes = live;
	*highest_bytes = highest;
}

void event_queue_count(struct event_queue *queue, struct info_table *infos, uint64_t *live_bytes,
		       uint64_t *highest_bytes)
{
	struct chunk_builder *chunks = infos->chunks;
	if (chunks->limit - chunks->end < (ptrdiff_t)queue->count * EVENT_MOST_BYTES)
		chunk_builder_make_room(chunks);
	if (infos->estimates)
		count_events(queue, infos, live_bytes, highest_bytes, true);
	else
		count_events(queue, infos, live_bytes, highest_bytes, false);
	queue->count = 0;
}
