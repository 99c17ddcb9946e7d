#include "analyze/replay/survey.h"

#include <fcntl.h>

#include "common/base/cleanup.h"
#include "common/base/macros.h"
#include "common/base/memory.h"
#include "common/format/replay_format.h"

struct tally {
	uint64_t touched_bytes;
	bool has_called[REPLAY_MAX_LANES]; /* Whether the lane's present thread has. */
};

struct stream *survey_reopen(const struct survey *survey)
{
	return stream_create(fcntl(survey->fd, F_DUPFD_CLOEXEC, 0), survey->facts.chunks);
}

static bool count_call(struct survey *survey, struct tally *tally, const struct call *call, struct error *err)
{
	if (call->type == DIRECTIVE_NEW_THREAD) {
		tally->has_called[call->lane] = false;
		return true;
	}
	if (UNLIKELY(!tally->has_called[call->lane])) {
		tally->has_called[call->lane] = true;
		survey->threads++;
		survey->lane_count = MAX(survey->lane_count, call->lane + 1U);
	}
	survey->calls++;
	survey->allocations += call->type <= CALL_REALLOC;
	survey->category_calls[category_of(call->type)]++;
	survey->final_live_bytes += call->size - call->old_size;
	if (survey->final_live_bytes > survey->peak_live_bytes) {
		survey->peak_live_bytes = survey->final_live_bytes;
		survey->calls_to_peak = survey->calls;
	}
	tally->touched_bytes += MIN(call->size, survey->touch_bytes) - MIN(call->old_size, survey->touch_bytes);
	survey->peak_touched_bytes = MAX(survey->peak_touched_bytes, tally->touched_bytes);
	return survey->final_live_bytes <= REPLAY_MAX_SIZE ||
	       fail(err, "damaged: more bytes are live than a process can address");
}

bool survey_take(struct survey *survey, int fd, uint64_t touch_bytes, struct progress *progress, struct error *err)
{
	*survey = (struct survey){ .fd = fd, .facts.chunks = UINT64_MAX, .touch_bytes = touch_bytes };
	AUTO(stream_destroy) struct stream *stream = survey_reopen(survey);
	AUTO_FREE struct tally *tally = must_calloc(1, sizeof *tally);
	progress_begin(progress, "Reading");
	const struct call *calls;
	size_t count;
	do {
		if (!stream_next(stream, &calls, &count, err))
			return false;
		for (size_t i = 0; i < count; i++)
			if (!count_call(survey, tally, &calls[i], err))
				return false;
		if (progress_is_due(progress))
			progress_show(progress, stream_share_read(stream));
	} while (count);
	survey->facts = stream_facts(stream);
	survey->category_calls[CATEGORY_PAGES] = survey->allocations;
	return survey->calls || fail(err, "it holds no calls to the allocator; if the program's children did the work, "
					  "replay one of the recordings in the .children folder");
}
