#include "analyze/load/run_notes.h"

#include <inttypes.h>
#include <string.h>

#include "common/base/clock_time.h"

/* The peak's range is mentioned if it is wider than both of these. */
enum { NOTABLE_BYTES = 1000 * 1000, NOTABLE_SHARE = 10 };

static struct figure clock_time_at(const struct run_clock *clock, uint64_t ms)
{
	return format_clock_time(run_clock_to_unix_ms(clock, ms));
}

void run_notes_add_gap(struct profile *profile, const struct run_clock *clock, const struct run_file *part,
		       const struct run_file *next, uint64_t from_ms)
{
	const char *cause = next->head->place.gap_ms       ? "it could not be written"
			    : next->part != part->part + 1 ? "its files for that time are missing"
							   : "its file is cut short";
	uint64_t to_ms = MAX(run_clock_offset_ms(clock, next->head), from_ms);
	profile_add_note(profile, true, "The calls and the peak lack %s of %s (pid %" PRIu64 ") from %s: %s.",
			 format_duration(to_ms - from_ms).text, part->head->program, part->head->pid,
			 clock_time_at(clock, from_ms).text, cause);
}

void run_notes_add_absence(struct profile *profile, const struct run_clock *clock, const struct run_member *member,
			   const struct input *input)
{
	bool may_have_run = !input->complete || strcmp(input->end_how, ENDING_ROTATE) == 0;
	if (input->is_moment && (member->later_part || (may_have_run && member->options.to.ms < member->next_run_ms)))
		profile_add_note(profile, true,
				 "%s (pid %" PRIu64 ") is left out: nothing is known of it from %s until that moment.",
				 input->program, input->pid,
				 clock_time_at(clock, input->start_ms + input->duration_ms).text);
}

static void note_unfinished(struct profile *profile, size_t first_input)
{
	const struct input *first = NULL;
	size_t count = 0;
	for (size_t i = first_input; i < profile->inputs.count; i++) {
		const struct input *input = &profile->inputs.items[i];
		if (!input->complete && !input->outside_window && strcmp(input->end_how, ENDING_FAILED) != 0 &&
		    !count++)
			first = input;
	}
	if (count == 1)
		profile_add_note(profile, true,
				 "%s is incomplete (cut short, or still being written): its figures go up to %s.",
				 first->path, format_duration(first->start_ms + first->duration_ms).text);
	else if (count)
		profile_add_note(profile, true, "%s and %s are incomplete (cut short, or still being written).",
				 first->path, format_amount(count - 1, "more file").text);
}

static void note_late(struct profile *profile, const struct run_clock *clock, struct late_recordings late,
		      const char *cause)
{
	if (late.count)
		profile_add_note(profile, true, "Before %s, the figures may lack %s whose older files %s.",
				 clock_time_at(clock, late.all_present_ms).text,
				 format_amount(late.count, "recording").text, cause);
}

void run_notes_add(struct profile *profile, const struct run_clock *clock, const struct run_plan *plan,
		   const struct input *run, size_t first_input)
{
	note_unfinished(profile, first_input);
	note_late(profile, clock, plan->removed, "have been removed");
	note_late(profile, clock, plan->unread, "are outside this view");
	if (run->process_count > 1 && !run->is_moment && run->leaked_bytes > run->peak_bytes)
		profile_add_note(
			profile, false,
			"Leaked is above the peak because it adds up what each process had live at its own end; "
			"--at shows one moment.");
	if (run->maybe_peak_bytes > MAX(run->peak_bytes / NOTABLE_SHARE, (int64_t)NOTABLE_BYTES))
		profile_add_note(
			profile, false,
			"The peak may have been up to %s, if blocks that several processes held only briefly were live together.",
			format_bytes(run->peak_bytes + run->maybe_peak_bytes).text);
}
