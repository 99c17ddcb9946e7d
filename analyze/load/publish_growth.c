/* Adds a tally's growth to the profile, with notes on what it rests on. */
#include <string.h>

#include "analyze/load/tally.h"
#include "analyze/profile/growth.h"
#include "analyze/profile/matcher.h"
#include "common/base/cleanup.h"
#include "common/base/units.h"
#include "common/format/file_format.h"

/* Why the frees of older blocks are not known, or NULL if they are or there are none. */
static const char *older_frees_unknown(const struct tally *tally, const struct input *input,
				       const struct growth_summary *found)
{
	enum { FEW_FREES = 16 };
	if (input->attached && input->sample_bytes)
		return "Sampling does not see the frees of older blocks; attach without --sample to tell them apart.";
	if (input->attached && !tally->growth.has_older_frees)
		return "This recording lacks the frees of older blocks; record again to tell them apart.";
	if (tally->growth.has_older_frees && tally->paused)
		return "The frees of older blocks are not known once the program has paused recording.";
	if (found->unsized_frees > MAX(input->totals.of[COST_LEAKED_BLOCKS] / 10, (int64_t)FEW_FREES))
		return input->attached
			       ? "The sizes of the older blocks that were freed are not known."
			       : "A child process freed blocks of its parent's, whose sizes are not known; attach to it to tell them apart.";
	return NULL;
}

static void note_older_blocks(const struct tally *tally, const struct input *input, const struct growth_summary *found)
{
	enum { NOTABLE_BYTES = 100 * 1000 };
	struct profile *profile = tally->profile;
	const char *unknown = older_frees_unknown(tally, input, found);
	if (unknown && found->bytes_per_second) {
		profile_add_note(profile, true,
				 "Growth cannot tell a leak here from a full cache that replaces older blocks. %s",
				 unknown);
		return;
	}
	if (found->replaced_bytes >= MAX((int64_t)NOTABLE_BYTES, input->leaked_bytes / 10))
		profile_add_note(profile, false,
				 "About %s of new blocks only replaced older ones of their size, and is not growth.",
				 format_bytes(found->replaced_bytes).text);
	if (found->bytes_per_second && found->unmatched_bytes > found->bytes / 2)
		profile_add_note(
			profile, false,
			"The growth may be no leak: about %s of older blocks of other sizes was freed meanwhile.",
			format_bytes(found->unmatched_bytes).text);
	if (found->contested)
		profile_add_note(
			profile, false,
			"Sites with blocks of one size both grow and replace older blocks, so Growth may name the "
			"wrong one of them. Record until the older blocks are gone to be sure.");
}

enum { PYTHON_FRAME = 1, ARENA_FRAME };

static uint32_t test_python(const struct frame *frame, UNUSED void *context)
{
	if (strcmp(frame->function, "_PyObject_ArenaMmap") == 0 || strcmp(frame->function, "new_arena") == 0 ||
	    strcmp(frame->function, "_PyMem_ArenaAlloc") == 0)
		return ARENA_FRAME;
	return strcmp(frame->module, FILE_MODULE_PYTHON) == 0 || strncmp(frame->function, "_PyEval_", 8) == 0
		       ? PYTHON_FRAME
		       : 0;
}

/* Whichever line needs a small object next maps the next arena, so they are judged together. */
static void note_python_arenas(const struct tally *tally, const struct growth_context *context)
{
	enum { NOTABLE_BYTES = 8 << 20 };
	static const char advice[] = "and the small objects in them are not in the heap figures. Record with "
				     "--python-objects to see them.";
	const struct balances *mappings = &tally->mappings;
	if (!mappings->peak_bytes)
		return;
	AUTO(matcher_deinit) struct matcher python = matcher_make(tally->profile, test_python, NULL);
	AUTO_FREE bool *is_arena = must_calloc(tally->profile->rows.count, sizeof *is_arena);
	int64_t bytes = 0;
	for (size_t i = 0; i < mappings->accounts.count; i++) {
		const struct mapping_source *source = &tally->mapping_sources.items[i];
		/* A stripped interpreter has no names here, but its arenas have known sizes. */
		bool arena_sized = source->piece_bytes == 1 << 20 || source->piece_bytes == 256 << 10;
		uint32_t found = matcher_find(&python, tally->profile->rows.items[source->row].stack);
		is_arena[source->row] = found == ARENA_FRAME || (found == PYTHON_FRAME && arena_sized);
		bytes += is_arena[source->row] ? balances_live_at_peak(mappings, &mappings->accounts.items[i]) : 0;
	}
	int64_t rate = bytes ? growth_of_mappings(context, is_arena) : 0;
	if (rate)
		profile_add_note(tally->profile, false, "Python's own arenas grow by %s a second, %s",
				 format_bytes(rate).text, advice);
	else if (bytes >= NOTABLE_BYTES && bytes > tally->heap.peak_bytes + mappings->peak_bytes - bytes)
		profile_add_note(tally->profile, false, "Python's own arenas hold most of the memory (%s), %s",
				 format_bytes(bytes).text, advice);
}

void tally_publish_growth(struct tally *tally, struct input *input)
{
	struct trend *trend = &tally->growth.trend;
	trend_finish(trend, tally->to_ms);
	struct growth_context context = { .trend = trend,
					  .sample_bytes = input->sample_bytes,
					  .includes_start_up = !input->attached && input->from_ms == input->start_ms &&
							       !tally->began_by_carrying,
					  .ends_with_exit = tally->ended && tally->phase == INSIDE_WINDOW &&
							    strcmp(tally->end_how, ENDING_DETACH) != 0 &&
							    strcmp(tally->end_how, ENDING_ROTATE) != 0 };
	struct growth_summary found = growth_find(tally->profile, &context);
	input->growth_is_judged = found.judged;
	input->growth_bytes_per_second = found.bytes_per_second;
	note_older_blocks(tally, input, &found);
	note_python_arenas(tally, &context);
}
