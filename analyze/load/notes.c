#include "analyze/load/notes.h"

#include <string.h>

#include "analyze/profile/matcher.h"
#include "common/base/cleanup.h"
#include "common/base/units.h"
#include "common/format/file_format.h"

/* Below this, arenas are not worth a user's attention. */
enum { NOTABLE_ARENA_BYTES = 8 << 20 };

enum { PYTHON_FRAME = 1, ARENA_FRAME };

static uint32_t test_python(const struct frame *frame, UNUSED const void *context)
{
	if (strcmp(frame->function, "_PyObject_ArenaMmap") == 0 || strcmp(frame->function, "new_arena") == 0 ||
	    strcmp(frame->function, "_PyMem_ArenaAlloc") == 0)
		return ARENA_FRAME;
	return strcmp(frame->module, FILE_MODULE_PYTHON) == 0 || strncmp(frame->function, "_PyEval_", 8) == 0
		       ? PYTHON_FRAME
		       : 0;
}

static void note_python_arenas(const struct tally *tally)
{
	const struct balances *mappings = &tally->mappings;
	if (mappings->peak_bytes < NOTABLE_ARENA_BYTES)
		return;
	AUTO(matcher_deinit) struct matcher python = matcher_make(tally->profile, test_python, NULL);
	int64_t bytes = 0;
	for (size_t i = 0; i < mappings->accounts.count; i++) {
		const struct mapping_source *source = &tally->mapping_sources.items[i];
		uint32_t found = matcher_find(&python, tally->profile->rows.items[source->row].stack);
		/* A stripped interpreter has no names here, but its arenas have known sizes. */
		bool arena_sized = source->piece_bytes == 1 << 20 || source->piece_bytes == 256 << 10;
		if (found == ARENA_FRAME || (found == PYTHON_FRAME && arena_sized))
			bytes += balances_live_at_peak(mappings, &mappings->accounts.items[i]);
	}
	if (bytes >= NOTABLE_ARENA_BYTES && bytes > tally->heap.peak_bytes + mappings->peak_bytes - bytes)
		profile_add_note(tally->profile, false,
				 "Python's own arenas hold most of the memory (%s), and the small objects in them are "
				 "not in the heap figures. Record with --python-objects to see them.",
				 format_bytes(bytes).text);
}

static int64_t freed_bytes(const struct balances *heap)
{
	double bytes = 0;
	for (size_t i = 0; i < heap->accounts.count; i++) {
		const struct account *account = &heap->accounts.items[i];
		bytes += (double)(account->allocations - account->live + account->live_at_start) *
			 (double)account->bytes;
	}
	return (int64_t)MIN(bytes, (double)BLOCK_LIMIT_BYTES);
}

static void note_fragmentation(const struct tally *tally)
{
	struct fragmentation_clues clues = { freed_bytes(&tally->heap), tally->records.attached };
	struct fragmentation worst;
	if (!tally->paused && fragmentation_find(&tally->timeline, clues, &worst))
		profile_add_note(tally->profile, false,
				 "Fragmentation is the likely story: at %s, %s was resident for a live heap of %s, and "
				 "about %s of it had been freed. The allocator still holds that; try malloc_trim(), "
				 "MALLOC_ARENA_MAX=2 or another allocator (see heaptrack-replay).",
				 format_duration(worst.ms).text, format_bytes(worst.resident).text,
				 format_bytes(worst.live).text, format_bytes(worst.freed).text);
}

void notes_add(const struct tally *tally, const struct input *input)
{
	struct profile *profile = tally->profile;
	if (!input->complete)
		profile_add_note(profile, true, "%s is incomplete (%s): its figures go up to %s.", input->path,
				 strcmp(input->end_how, ENDING_FAILED) == 0 ? "the recording failed"
									    : "cut short, or still being written",
				 format_duration(input->duration_ms).text);
	const struct moment *edge = tally_next_edge(tally);
	if (input->outside_window)
		profile_add_note(profile, false, "Recordings that do not reach the window's start add nothing.");
	else if (edge && edge->type == MOMENT_MARK)
		profile_add_note(profile, true, "%s has no mark \"%s\", and counts up to its end.", input->path,
				 edge->mark);
	for (size_t i = 0; i < tally->records.remarks.count; i++) {
		const struct remark *remark = &tally->records.remarks.items[i];
		profile_add_note(profile, remark->missing, "%s", remark->text);
	}
	if (input->sample_bytes)
		profile_add_note(profile, false, "Figures are estimates: allocations were sampled about every %s.",
				 format_bytes(input->sample_bytes).text);
	if (input->attached)
		profile_add_note(profile, false,
				 "Recorded by attaching: blocks allocated before that are not counted.");
	if (tally->paused)
		profile_add_note(profile, false,
				 "The program paused recording: what it allocated then is not counted.");
	if (input->raw)
		profile_add_note(profile, false,
				 "Recorded without symbols: add names with heaptrack --interpret FILE.");
	note_python_arenas(tally);
	note_fragmentation(tally);
}
