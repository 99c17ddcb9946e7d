#include "collector/server/recording.h"

#include <string.h>

#include "collector/server/client.h"
#include "collector/server/process_facts.h"
#include "common/base/cleanup.h"
#include "common/base/units.h"
#include "common/format/command_line.h"

uint64_t recording_elapsed_ms(const struct recording *recording)
{
	bool has_ended = recording->end == RECORDING_DIED || recording->end == RECORDING_REPLACED;
	uint64_t now_ms = has_ended ? recording->end_ms : run_clock_ms(&recording->run->clock);
	return MAX(now_ms - recording->start_ms, MAX(recording->ledger.now_ms, recording->tick_ms));
}

bool recording_needs_file(const struct recording *recording)
{
	return recording->has_writer || recording->output_fd >= 0 || recording->is_attached || recording->is_first ||
	       recording->ledger.stacks.traces.count > 0;
}

void recording_report(struct recording *recording, enum control_type type, const char *format, ...)
{
	char text[sizeof(struct error)];
	va_list args;
	va_start(args, format);
	vsnprintf(text, sizeof text, format, args);
	va_end(args);
	recording->failed |= type == CONTROL_FAILURE;
	ledger_say(&recording->ledger, TAG_MISSING, text);
	client_say_of_process(type, recording->program, recording->pid, text);
}

void recording_write_head(const struct recording *recording, uint64_t ms, uint64_t unix_ms, struct buffer *lines)
{
	const struct run *run = recording->run;
	const struct control_settings *settings = &run->settings;
	const struct buffer *command = &recording->command_line;
	record_write_versions(lines, settings->rotate_ms != 0);
	record_write_text(lines, TAG_COMMAND, command->length ? command->bytes : recording->program,
			  command->length ?: strlen(recording->program));
	record_write(lines, TAG_MEMORY, NUMBERS(getpagesize(), sysconf(_SC_PHYS_PAGES)));
	record_write(lines, TAG_PROCESS, NUMBERS(recording->pid, recording->parent_pid, unix_ms));
	record_write(lines, TAG_RUN, NUMBERS(run->id, run->clock.start_unix_ms, recording->start_ms + ms));
	record_write(lines, TAG_RECORDING, NUMBERS(recording->number, recording->parent_number));
	if (recording->is_attached)
		record_write(lines, TAG_ATTACHED, NO_NUMBERS);
	if (settings->sample_bytes)
		record_write(lines, TAG_SAMPLE, NUMBERS(settings->sample_bytes));
	if (settings->raw)
		record_write(lines, TAG_RAW, NO_NUMBERS);
}

bool recording_open_file(struct recording *recording)
{
	struct error err;
	if (recording->has_writer)
		return true;
	if (recording->run->settings.rotate_ms) {
		writer_init_for_parts(&recording->writer, &recording->run->folder, recording->run->symbolizer,
				      &recording->run->write_pool);
		return recording->has_writer = true;
	}
	if (recording->output_fd < 0)
		recording->output_fd = output_files_open_child(&recording->run->files, recording->program,
							       recording->pid, &recording->path, &err);
	if (recording->output_fd < 0) {
		if (!recording->failed)
			recording_report(recording, CONTROL_FAILURE, "%s", err.text);
		return false;
	}
	writer_init(&recording->writer, take_fd(&recording->output_fd), recording->run->symbolizer,
		    &recording->run->write_pool);
	return recording->has_writer = true;
}

/* A server's children start with its title, and then take their own. Readers go by the program's name in it, so that
 * must stay. */
void recording_take_title(struct recording *recording)
{
	AUTO(buffer_deinit) struct buffer title = { 0 };
	process_command_line(recording->proc_pid, &title);
	char old_name[PROGRAM_NAME_BYTES], new_name[PROGRAM_NAME_BYTES];
	program_of_command(&recording->command_line, old_name);
	program_of_command(&title, new_name);
	if (!title.length || strcmp(old_name, new_name) != 0 || !process_is_plain_fork(recording->proc_pid))
		return;
	buffer_deinit(&recording->command_line);
	recording->command_line = title;
	title = (struct buffer){ 0 };
}

static void add_first_head(struct recording *recording, struct chunk *chunk)
{
	struct buffer *lines = chunk->starts_part ? &chunk->starts_part->head : &chunk->definitions.lines;
	AUTO(buffer_deinit) struct buffer rest = *lines;
	*lines = (struct buffer){ 0 };
	recording_write_head(recording, 0, recording->start_unix_ms, lines);
	if (rest.length)
		buffer_append(lines, rest.bytes, rest.length);
}

void recording_add_ages(struct recording *recording)
{
	info_table_write_ages(&recording->ledger.infos);
	script_figures_write_ages(&recording->ledger.figures);
}

struct chunk *recording_finish_chunk(struct recording *recording, uint64_t now_ms)
{
	struct ledger *ledger = &recording->ledger;
	struct chunk *chunk = ledger_finish_chunk(ledger, now_ms);
	if (recording->merge.replay)
		replay_log_finish_frame(recording->merge.replay, &chunk->side_frames);
	chunk->starts_part = TAKE(recording->part.unwritten_start);
	if (!recording->has_chunk)
		add_first_head(recording, chunk);
	recording->has_chunk = true;
	recording->flush_ms = recording->tick_ms = now_ms;
	recording->totals = (struct control_totals){ now_ms,
						     ledger->infos.weighted_allocations / FILE_WEIGHT_UNIT,
						     ledger->infos.weighted_temporary / FILE_WEIGHT_UNIT,
						     ledger->live_bytes,
						     ledger->peak_bytes,
						     recording->leaks.done,
						     recording->leaks.lost_bytes,
						     recording->leaks.lost_blocks,
						     ledger->has_suppressions && recording->leaks.lost_blocks };
	return chunk;
}
