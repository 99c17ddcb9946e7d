#include "collector/server/subject_recording.h"

#include <string.h>
#include <time.h>

#include "collector/server/outputs.h"
#include "collector/server/process_facts.h"
#include "collector/server/subject_outcome.h"
#include "common/base/cleanup.h"
#include "common/base/units.h"
#include "common/format/file_format.h"
#include "common/format/hex.h"

uint64_t subject_elapsed_ms(const struct subject *subject)
{
	return monotonic_ms() - subject->start_ms;
}

bool subject_deserves_file(const struct subject *subject)
{
	return subject->has_writer || subject->output_fd >= 0 || subject->ledger.stacks.traces.count > 0;
}

void subject_add_head(struct subject *subject)
{
	const struct control_settings *settings = &subject->context->settings;
	struct buffer *lines = &subject->ledger.chunks.chunk.definitions.lines;
	AUTO(buffer_deinit) struct buffer command = { 0 };
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	process_command_line(subject->proc_pid, &command);
	buffer_printf(lines, "v %x %x\n#format %x\n", KDE_TOOL_VERSION, KDE_FORMAT_VERSION, FILE_FORMAT_VERSION);
	append_text_record(lines, "X ", command.length ? command.bytes : subject->program,
			   command.length ?: strlen(subject->program));
	append_hex_record(lines, "I", (uint64_t[]){ sysconf(_SC_PAGESIZE), sysconf(_SC_PHYS_PAGES) }, 2);
	append_hex_record(lines, "#process",
			  (uint64_t[]){ subject->pid, process_parent(subject->proc_pid),
					now.tv_sec * 1000 + now.tv_nsec / 1000000 },
			  3);
	if (subject->is_attached)
		buffer_printf(lines, "A\n");
	if (settings->sample_bytes)
		append_hex_record(lines, "#sample", &settings->sample_bytes, 1);
	if (settings->raw)
		buffer_printf(lines, "#raw\n");
}

void subject_add_resident_size(struct subject *subject)
{
	uint64_t resident, shared;
	if (!process_resident_pages(subject->proc_pid, &subject->statm_fd, &resident, &shared))
		return;
	chunk_builder_add_numbers(&subject->ledger.chunks, "R", &resident, 1);
	if (resident == subject->resident_pages)
		return;
	subject->resident_pages = resident;
	uint64_t lanes = MIN(shared, shared_file_resident_bytes(&subject->file) / WIRE_PAGE_BYTES);
	uint64_t private = subject->file.header->private_bytes / WIRE_PAGE_BYTES;
	chunk_builder_add_numbers(
		&subject->ledger.chunks, "#resident",
		(uint64_t[]){ shared - lanes, lanes + MIN(private, resident - MIN(shared, resident)) }, 2);
}

static bool open_writer(struct subject *subject)
{
	struct error err;
	if (subject->has_writer)
		return true;
	if (subject->output_fd < 0)
		subject->output_fd = outputs_open_child(&subject->context->outputs, subject->program, subject->pid,
							&subject->path, &err);
	if (subject->output_fd < 0) {
		if (!subject->failed)
			subject_report(subject, CONTROL_FAILURE, "%s", err.text);
		return false;
	}
	writer_init(&subject->writer, take_fd(&subject->output_fd), subject->context->symbolizer,
		    &subject->context->write_pool);
	return subject->has_writer = true;
}

static struct chunk *finish_chunk(struct subject *subject, uint64_t now_ms)
{
	struct ledger *ledger = &subject->ledger;
	struct chunk *chunk = ledger_finish_chunk(ledger, now_ms);
	if (subject->merge.replay)
		replay_log_finish_frame(subject->merge.replay, &chunk->side_frames);
	subject->flush_ms = subject->tick_ms = now_ms;
	subject->totals = (struct control_totals){ now_ms,
						   ledger->kinds.weighted_allocations / FILE_WEIGHT_UNIT,
						   ledger->kinds.weighted_temporary / FILE_WEIGHT_UNIT,
						   ledger->live_bytes,
						   ledger->peak_bytes,
						   subject->leaks.done,
						   subject->leaks.lost_bytes,
						   subject->leaks.lost_blocks };
	return chunk;
}

void subject_flush(struct subject *subject, uint64_t now_ms)
{
	if (!open_writer(subject))
		return;
	subject_add_resident_size(subject);
	kind_table_write_ages(&subject->ledger.kinds);
	ruby_figures_write_ages(&subject->ledger);
	writer_submit(&subject->writer, finish_chunk(subject, now_ms));
	if (subject->is_first && subject->context->settings.attached) {
		struct control_message progress = { CONTROL_PROGRESS, .totals = subject->totals };
		control_send_packet_if_room(CONTROL_FD, &progress, sizeof progress);
	}
}

void subject_finish_file(struct subject *subject, void (*on_closed)(struct writer *writer))
{
	subject_report_lost_child(subject);
	subject_report_gaps(subject);
	if (!subject_deserves_file(subject) || !open_writer(subject)) {
		on_closed(&subject->writer);
		return;
	}
	kind_table_write_ages(&subject->ledger.kinds);
	ruby_figures_write_ages(&subject->ledger);
	subject_add_end(subject);
	writer_finish(&subject->writer, finish_chunk(subject, subject_elapsed_ms(subject)), on_closed);
}
