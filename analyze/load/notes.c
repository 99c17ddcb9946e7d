#include "analyze/load/notes.h"

#include <math.h>
#include <signal.h>
#include <string.h>

#include "analyze/profile/fragmentation.h"
#include "common/base/cleanup.h"
#include "common/base/units.h"
#include "common/format/file_format.h"

static int64_t freed_bytes(const struct balances *heap)
{
	double bytes = 0;
	for (size_t i = 0; i < heap->accounts.count; i++) {
		const struct account *account = &heap->accounts.items[i];
		bytes += (double)(account->allocations - account->live + balances_live_at_start(heap, i)) *
			 (double)account->bytes;
	}
	return (int64_t)MIN(bytes, (double)BLOCK_LIMIT_BYTES);
}

static bool may_end_in_teardown(const struct tally *tally)
{
	/* KDE's files do not say how they end. */
	if (!tally->records.format_version)
		return tally->phase == INSIDE_WINDOW;
	/* A program may tidy up on any other signal, and then raise it again. */
	bool was_killed = strcmp(tally->end_how, ENDING_SIGNAL) == 0 && tally->end_code == SIGKILL;
	return tally_has_ceased(tally) && !was_killed;
}

/* For each stack, whether it begins where only the first thread runs. The caller frees them. */
static bool *find_first_thread_stacks(const struct profile *profile, uint32_t root)
{
	bool *is_first = must_calloc(profile->stacks.count, sizeof *is_first);
	for (uint32_t node = 1; node < profile->stacks.count; node++) {
		const struct frame *frame = profile_stack_frame(profile, node);
		uint32_t parent = profile->stacks.items[node].parent;
		/* The loader runs the constructors of libraries before main. */
		bool is_entry =
			(!frame->script && strcmp(frame->function, "main") == 0) || frame_is_in(frame, "ld-linux");
		is_first[node] = is_first[parent] || (parent == root && is_entry) ||
				 strcmp(frame->function, "__libc_start_main") == 0;
	}
	return is_first;
}

/* Threads may share a name, so only the stacks can tell. Those of a recording's earlier parts are not at hand. */
static bool only_first_thread_allocated(const struct tally *tally)
{
	if (tally->earlier_parts || tally->began_by_carrying || tally->closed.lacks_some)
		return false;
	const struct row *rows = tally->profile->rows.items;
	AUTO_FREE bool *is_first = find_first_thread_stacks(tally->profile, tally->importer.root);
	for (size_t i = 0; i < tally->row_of_info.count; i++)
		if (!is_first[rows[tally->row_of_info.items[i]].stack])
			return false;
	for (size_t i = 0; i < tally->closed.by_row.count; i++)
		if (!is_first[rows[tally->closed.by_row.items[i].row].stack])
			return false;
	return true;
}

static const char *fragmentation_remedy(const struct tally *tally, const struct fragmentation *found)
{
	if (found->other_allocator)
		return "its settings for giving memory back,";
	return only_first_thread_allocated(tally) ? "malloc_trim()" : "malloc_trim(), MALLOC_ARENA_MAX=2";
}

static void note_fragmentation(const struct tally *tally)
{
	struct fragmentation_clues clues = { freed_bytes(&tally->heap), tally->records.attached,
					     may_end_in_teardown(tally) };
	struct fragmentation worst;
	if (!tally->paused && fragmentation_find(&tally->timeline, clues, &worst))
		profile_add_note(
			tally->profile, false,
			"Fragmentation is the likely story: at %s, %s was resident for a live heap of %s, and "
			"about %s of it had been freed. The allocator still holds that; try %s or another allocator (see heaptrack-replay).",
			format_duration(worst.ms).text, format_bytes(worst.resident).text,
			format_bytes(worst.live).text, format_bytes(worst.freed).text,
			fragmentation_remedy(tally, &worst));
}

static bool is_from_glib_slices(const struct profile *profile, uint32_t node)
{
	for (; node; node = profile->stacks.items[node].parent) {
		const struct frame *frame = profile_stack_frame(profile, node);
		if (!frame_is_in(frame, "libglib-2.0."))
			break;
		if (strncmp(frame->function, "g_slice_alloc", strlen("g_slice_alloc")) == 0)
			return true;
	}
	return false;
}

/* Before 2.76, GLib cuts its small objects from aligned blocks, and keeps those long after the objects are freed. */
static void note_glib_slices(const struct tally *tally)
{
	enum { NOTABLE_BYTES = 500 * 1000, NOTABLE_SHARE = 10 };
	const struct balances *heap = &tally->heap;
	int64_t bytes = 0;
	for (size_t i = 0; i < heap->accounts.count; i++) {
		const struct account *account = &heap->accounts.items[i];
		if (tally->records.infos.items[i].entry == ENTRY_ALIGNED &&
		    is_from_glib_slices(tally->profile, tally->profile->rows.items[tally->row_of_info.items[i]].stack))
			bytes += MAX(account->live, balances_live_at_peak(heap, account)) * account->bytes;
	}
	if (bytes >= NOTABLE_BYTES && bytes >= heap->live_bytes / NOTABLE_SHARE)
		profile_add_note(
			tally->profile, true,
			"GLib takes its small objects from a pool. The pool's blocks count for whichever call needed a new one, and "
			"may count as leaked when their objects are freed. Run the program with G_SLICE=always-malloc to see each object.");
}

/* One sample of a small block stands for many thousands of calls. The standard error is itself a guess from those few
 * samples, and too low whenever the estimate is, so the report does not give it. */
static bool calls_are_uncertain(const struct tally *tally, const struct input *input)
{
	const double notable_error = 0.2;
	double variance = 0;
	for (size_t i = 0; i < tally->heap.accounts.count; i++) {
		double weight = (double)record_reader_sampling(&tally->records, i).weight / FILE_WEIGHT_UNIT;
		variance += (double)tally->heap.accounts.items[i].allocations * weight * (weight - 1);
	}
	return variance > 0 && sqrt(variance) > notable_error * (double)input->allocations;
}

static void note_sampling(const struct tally *tally, const struct input *input)
{
	enum { FEW_SAMPLES = 10 };
	/* A small process says nothing about the figures of a whole run. */
	bool is_alone = !tally->listener;
	const char *doubt = "";
	if (is_alone && (uint64_t)input->peak_bytes / FEW_SAMPLES < input->sample_bytes)
		doubt = " That is coarse for so small a heap: a site's share of it may rest on one sample, and "
			"other sites may be missing. Record with a smaller --sample=SIZE, or without.";
	else if (is_alone && !tally->options->filter_function && calls_are_uncertain(tally, input))
		doubt = " The number of calls rests on few samples of small blocks, and may be far off.";
	profile_add_note(tally->profile, false, "Figures are estimates: allocations were sampled about every %s.%s",
			 format_bytes(input->sample_bytes).text, doubt);
}

void notes_add(const struct tally *tally, const struct input *input)
{
	struct profile *profile = tally->profile;
	/* A run says once how many of its files are unfinished. */
	if (!input->complete && (!tally->listener || strcmp(input->end_how, ENDING_FAILED) == 0))
		profile_add_note(profile, true, "%s is incomplete (%s): its figures go up to %s.", input->path,
				 strcmp(input->end_how, ENDING_FAILED) == 0 ? "the recording failed"
									    : "cut short, or still being written",
				 format_duration(tally->now_ms).text);
	if (tally->records.flawed_records)
		profile_add_note(
			profile, true,
			"%s has %s that could not be used, so figures or names may be missing. The first is %s.",
			input->path, format_amount(tally->records.flawed_records, "record").text,
			tally->records.first_flaw.text);
	const struct moment *edge = tally_next_edge(tally);
	if (input->outside_window && tally->listener)
		return;
	if (input->outside_window)
		profile_add_note(profile, false, "Recordings that do not reach %s add nothing.",
				 input->is_moment ? "that moment" : "the window's start");
	else if (edge && edge->type == MOMENT_MARK)
		profile_add_note(profile, true, "%s has no mark \"%s\", and counts up to its end.", input->path,
				 edge->mark);
	for (size_t i = 0; i < tally->records.remarks.count; i++) {
		const struct remark *remark = &tally->records.remarks.items[i];
		profile_add_note(profile, remark->missing, "%s", remark->text);
	}
	if (tally->began_by_carrying && !input->starts_late && !input->is_moment)
		profile_add_note(profile, false, "Blocks from earlier files count as live, but not as calls.");
	if (input->sample_bytes)
		note_sampling(tally, input);
	if (input->attached)
		profile_add_note(profile, false,
				 "Recorded by attaching: blocks allocated before that are not counted.");
	if (tally->paused)
		profile_add_note(profile, false,
				 "The program paused recording: what it allocated then is not counted.");
	if (input->raw)
		profile_add_note(profile, false,
				 "Recorded without symbols: add names with heaptrack --interpret FILE.");
	note_glib_slices(tally);
	note_fragmentation(tally);
}
