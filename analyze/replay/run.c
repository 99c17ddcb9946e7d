#include "analyze/replay/run.h"

#include "analyze/replay/scheduler.h"
#include "common/base/cleanup.h"
#include "common/base/macros.h"

#define FILE_CHANGED "the recording changed while it was being replayed; replay a copy"

static bool play_batch(struct run *run, struct player *player, struct scheduler *scheduler, struct error *err)
{
	struct resident resident;
	scheduler_finish_batch(scheduler);
	if (scheduler_met_unexpected_call(scheduler))
		return fail(err, FILE_CHANGED);
	if (!player_play(player, err) || !player_read_resident(player, &resident, err))
		return false;
	run->totals = player->mailbox->totals;
	run->resident =
		(struct resident){ resident.now_bytes, MAX(resident.highest_bytes, run->resident.highest_bytes) };
	return true;
}

bool run_replay(struct run *run, const struct survey *survey, const struct allocator *allocator, enum player_job job,
		struct progress *progress, struct error *err)
{
	*run = (struct run){ 0 };
	AUTO(player_deinit) struct player player = PLAYER_NONE;
	if (!player_init(&player, job, err))
		return false;
	player.mailbox->is_dry = !allocator;
	player.mailbox->touch_bytes = survey->touch_bytes;
	AUTO(scheduler_destroy) struct scheduler *scheduler = scheduler_create(player.mailbox, survey);
	AUTO(stream_destroy) struct stream *stream = survey_reopen(survey);
	if (!player_start(&player, allocator, err))
		return false;
	const struct call *calls;
	size_t count;
	do {
		if (!stream_next(stream, &calls, &count, err))
			return false;
		for (size_t done = 0; (done += scheduler_add(scheduler, calls + done, count - done)) < count;) {
			if (!play_batch(run, &player, scheduler, err))
				return false;
			if (progress_is_due(progress))
				progress_show(progress, (double)run->totals.allocations / (double)survey->allocations);
		}
	} while (count);
	return play_batch(run, &player, scheduler, err) &&
	       (run->totals.allocations == survey->allocations || fail(err, FILE_CHANGED));
}
