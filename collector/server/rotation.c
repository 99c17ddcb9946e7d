#include "collector/server/rotation.h"

#include <stdio.h>
#include <string.h>

#include "collector/server/client.h"
#include "common/base/units.h"

enum {
	/* After a failed write, a new part is tried this much later. That grows with the tries, each of which may leave
	 * a small file, and with what there is to define. */
	RETRY_MS = 1000,
	RETRY_STEP_MS = 100,
	LONGEST_RETRY_MS = 30000,
	INFOS_PER_RETRY_MS = 100,
	/* A search for leaks is usually followed by the end, and the two belong in one file. */
	AFTER_SEARCH_MS = 1000,
};

/* This is the same for all processes of a run, and rises whenever they are to rotate. */
static uint64_t current_rotation(const struct recording *recording)
{
	const struct run *run = recording->run;
	return (recording->start_ms + recording->ledger.now_ms) / run->settings.rotate_ms + run->folder.extra_rotations;
}

static struct part_start *describe_part(struct recording *recording, uint64_t unix_ms)
{
	recording->part.rotation = current_rotation(recording);
	recording->part.unix_ms = MAX(unix_ms, recording->part.unix_ms + 1);
	struct part_start *start = must_calloc(1, sizeof *start);
	*start = (struct part_start){ { recording->part.unix_ms, .pid = recording->pid, .run_id = recording->run->id,
					.recording = recording->number },
				      .ms = recording->ledger.now_ms };
	snprintf(start->name.program, sizeof start->name.program, "%s", recording->program);
	return start;
}

/* Its head waits for the first chunk, since a child may yet change its title. */
void rotation_begin_first_part(struct recording *recording)
{
	recording->part.unwritten_start = describe_part(recording, recording->start_unix_ms);
}

static int write_error(const struct recording *recording)
{
	return recording->has_writer ? recording->writer.error : 0;
}

static uint64_t retry_ms(const struct recording *recording)
{
	return MIN(RETRY_MS + (uint64_t)RETRY_STEP_MS * recording->part.failed_tries +
			   recording->ledger.infos.count / INFOS_PER_RETRY_MS,
		   LONGEST_RETRY_MS);
}

bool rotation_is_due(const struct recording *recording)
{
	const struct ledger *ledger = &recording->ledger;
	if (!recording->run->settings.rotate_ms)
		return false;
	if (ledger->next_part)
		return true;
	if (recording->end != RECORDING_RUNNING ||
	    (recording->leaks.tried && ledger->now_ms < recording->leaks.tried_ms + AFTER_SEARCH_MS))
		return false;
	return current_rotation(recording) != recording->part.rotation || info_table_is_exhausted(&ledger->infos) ||
	       (write_error(recording) && ledger->now_ms - ledger->file_start_ms >= retry_ms(recording));
}

static void warn_about_folder(const struct recording *recording)
{
	const struct run *run = recording->run;
	int error = write_error(recording);
	if (error)
		client_say(CONTROL_WARNING, "cannot write in %s: %s; the recording has a gap until that works again",
			   run->settings.output_path, strerror(error));
	if (run->folder.is_too_small)
		client_say(CONTROL_WARNING,
			   "the files that are being written need more than --keep %s; raise that, or use --sample",
			   format_bytes((int64_t)run->settings.keep_bytes).text);
}

void rotation_begin_part(struct recording *recording)
{
	warn_about_folder(recording);
	recording->part.failed_tries = write_error(recording) ? recording->part.failed_tries + 1 : 0;
	struct chunk *carried = ledger_begin_part(&recording->ledger);
	uint64_t ms = recording->ledger.now_ms;
	uint64_t unix_ms = run_clock_unix_ms(&recording->run->clock, recording->start_ms + ms);
	carried->starts_part = describe_part(recording, unix_ms);
	recording_write_head(recording, ms, unix_ms, &carried->starts_part->head);
	writer_submit(&recording->writer, carried);
	resident_size_begin_part(&recording->resident);
}

void rotation_recover_at_end(struct recording *recording)
{
	if (!recording->run->settings.rotate_ms || !write_error(recording))
		return;
	while (!ledger_prepare_part(&recording->ledger))
		;
	recording_add_ages(recording);
	writer_submit(&recording->writer, recording_finish_chunk(recording, recording->ledger.now_ms));
	rotation_begin_part(recording);
}
