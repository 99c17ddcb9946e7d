#include "collector/server/drain_job.h"

#include <fcntl.h>
#include <string.h>
#include <sys/eventfd.h>

#include "collector/server/barrier.h"
#include "collector/server/client.h"
#include "collector/server/default_suppressions.h"
#include "collector/server/drain_pace.h"
#include "collector/server/entry_plans.h"
#include "collector/server/fifo_drain.h"
#include "collector/server/memory_shortage.h"
#include "collector/server/outcome.h"
#include "collector/server/process_facts.h"
#include "collector/server/recording_search.h"
#include "collector/server/rotation.h"
#include "common/base/cleanup.h"
#include "common/base/units.h"
#include "common/process/live_thread.h"
#include "common/process/proc_files.h"

enum {
	/* A process that sends this much in one round may keep a thread to itself. */
	BUSY_ROUND_BYTES = 16 << 10,
	/* Forgetting stacks takes time and lengthens the file, which matters more in a short run than memory does. */
	SPARE_STACKS = 1 << 20,
	SPARE_STACKS_WHEN_ROTATING = 1 << 16,
};

static void listen_to_ledger(struct ledger *ledger, enum wire_op op, uint64_t value, const char *text)
{
	struct recording *recording = CONTAINER_OF(ledger, struct recording, ledger);
	if (op == WIRE_EXIT) {
		recording->has_called_exit = true;
		recording->exit_status = value == WIRE_EXIT_UNKNOWN ? STATUS_UNKNOWN : (int)(value & 0xff);
		/* While the kernel ends the process, we look up its last names and write the last events. */
		symbolizer_prefetch_noted(recording->run->symbolizer);
		resident_size_record(&recording->resident, &recording->merge, RESIDENT_AT_END);
		recording->flushes_at_exit = recording->is_first;
	} else if (value == WIRE_TEXT_MARK) {
		ledger_add_time(ledger, ledger->now_ms);
	} else if (value == WIRE_TEXT_EXEC) {
		free(recording->exec_path);
		recording->exec_path = *text ? must_strdup(text) : NULL;
		recording->exec_is_explained &= *text != '\0';
	} else if (value == WIRE_TEXT_UNRECORDED) {
		recording->exec_is_explained = true;
		client_say(CONTROL_WARNING, "%s", text);
	} else if (value == WIRE_TEXT_MISSING || value == WIRE_TEXT_WARNING) {
		client_say_of_process(CONTROL_WARNING, recording->program, recording->pid, text);
	}
}

static void count_children(struct recording *recording)
{
	int32_t started = recording->file.header->children_started;
	if (started != recording->children_started)
		recording->last_child_ms = monotonic_ms();
	recording->children_started = started;
}

static void take_note(struct recording *recording)
{
	AUTO_FREE char *note = recording->note ? atomic_exchange(&recording->note, NULL) : NULL;
	if (note)
		ledger_say(&recording->ledger, TAG_NOTE, note);
}

static void flush(struct recording *recording, uint64_t now_ms, bool ends_part)
{
	if (!recording_open_file(recording))
		return;
	if (info_table_is_exhausted(&recording->ledger.infos) && !recording->failed &&
	    !recording->run->settings.rotate_ms)
		recording_report(
			recording, CONTROL_FAILURE,
			"the file has no ids left for new sizes or stacks, so the recording ends here; use --rotate");
	resident_size_record(&recording->resident, &recording->merge, RESIDENT_AT_FLUSH);
	if (!recording->has_chunk && !recording->is_first)
		recording_take_title(recording);
	recording->part.is_bare = false;
	recording_add_ages(recording);
	if (ends_part)
		chunk_builder_add_ending(&recording->ledger.chunks, ENDING_ROTATE, 0);
	writer_submit(&recording->writer, recording_finish_chunk(recording, now_ms));
	drain_pace_note_flush(recording, now_ms);
	if (recording->run->settings.shows_progress && (recording->is_first || recording->run->settings.is_group))
		client_send_if_room(&(struct control_message){ CONTROL_PROGRESS, .pid = recording->pid,
							       .totals = recording->totals });
}

static void rotate(struct recording *recording, uint64_t now_ms)
{
	flush(recording, now_ms, true);
	rotation_begin_part(recording);
	recording->part.is_bare = true;
}

/* Running out of memory would end the collector, and with it the recordings of all other processes. */
static void check_room_to_grow(struct recording *recording)
{
	uint64_t bytes = ledger_coming_growth_bytes(&recording->ledger),
		 checked_bytes = recording->checked_growth_bytes;
	recording->checked_growth_bytes = bytes;
	const char *shortage = bytes > checked_bytes ? memory_shortage(bytes) : NULL;
	if (shortage)
		recording_report(recording, CONTROL_FAILURE,
				 "the recording ends here: with %s and %s, the collector would exceed %s; use --sample",
				 format_amount(recording->ledger.blocks.count, "live block").text,
				 format_amount(recording->ledger.stacks.traces.count, "stack").text, shortage);
}

static void take_events(struct recording *recording)
{
	uint64_t now_ms = recording_elapsed_ms(recording);
	ledger_set_time(&recording->ledger, now_ms);
	size_t taken_bytes = fifo_drain_round(recording);
	recording->job.is_busy = taken_bytes >= BUSY_ROUND_BYTES;
	if (taken_bytes)
		recording->last_event_ms = now_ms;
	recording->bytes_since_sleep += taken_bytes;
	count_children(recording);
	if (recording->end == RECORDING_RUNNING)
		check_room_to_grow(recording);
	take_note(recording);
	if (!recording_needs_file(recording)) {
		recording->tick_ms = now_ms;
	} else if (rotation_is_due(recording) && ledger_prepare_part(&recording->ledger)) {
		rotate(recording, now_ms);
	} else if (drain_pace_flush_is_due(recording, now_ms)) {
		flush(recording, now_ms, false);
	} else if (drain_pace_tick_is_due(recording, now_ms)) {
		recording->tick_ms = now_ms;
		resident_size_record(&recording->resident, &recording->merge, RESIDENT_AT_TICK);
		ledger_add_time(&recording->ledger, now_ms);
		symbolizer_prefetch_noted(recording->run->symbolizer);
	}
}

static bool is_healthy(const struct recording *recording)
{
	bool cannot_write = recording->has_writer && recording->writer.error && !recording->run->settings.rotate_ms;
	return !recording->failed && !recording->merge.malformed && !cannot_write;
}

/* The recording may be freed as soon as it is marked as finished. */
static void mark_finished(struct writer *writer)
{
	struct recording *recording = CONTAINER_OF(writer, struct recording, writer);
	int finished_fd = recording->run->finished_fd;
	if (writer->error)
		recording_report(recording, writer->folder && !recording->is_first ? CONTROL_WARNING : CONTROL_FAILURE,
				 "cannot write the recording: %s; choose another place with -o",
				 strerror(writer->error));
	recording_search_finish(recording);
	recording->finished = true;
	eventfd_write(finished_fd, 1);
}

static enum job_result finish(struct recording *recording)
{
	recording->run->draining_count--;
	ledger_set_time(&recording->ledger, recording_elapsed_ms(recording));
	fifo_drain_finish(recording);
	/* After a detach the process runs on, and events later than the search would not match its answer. */
	if (recording->end != RECORDING_DETACHED || !recording->leaks.done)
		merge_set_goal(&recording->merge);
	while (!merge_reached_goal(&recording->merge) && is_healthy(recording))
		take_events(recording);
	count_children(recording);
	take_note(recording);
	ledger_update_generated_code(&recording->ledger, true);
	rotation_recover_at_end(recording);
	resident_size_deinit(&recording->resident);
	shared_file_close(&recording->file);
	/* A dead process's memory goes with the file, when nobody is waiting for the recording any more. */
	if (recording->end != RECORDING_DIED)
		shared_file_empty(&recording->file);
	recording_search_report_miss(recording);
	outcome_report_gaps(recording);
	if (recording_needs_file(recording) && recording_open_file(recording)) {
		recording_add_ages(recording);
		outcome_add_ending(recording);
		writer_finish(&recording->writer, recording_finish_chunk(recording, recording_elapsed_ms(recording)),
			      mark_finished);
	} else {
		mark_finished(&recording->writer);
	}
	return JOB_DONE;
}

static enum job_result sleep_until_events(struct recording *recording)
{
	if (recording->merge.has_backlog || recording->ledger.next_part || recording->part.is_bare)
		return JOB_AGAIN;
	recording->file.header->asleep = 1;
	fifo_drain_await(recording);
	drain_pace_plan_sleep(recording);
	bool has_work = recording->end != RECORDING_RUNNING || merge_is_wanted(&recording->merge) ||
			(recording_search_is_wanted(recording) && recording_search_is_awaited(recording));
	if (has_work)
		return JOB_AGAIN;
	drain_pace_begin_sleep(recording);
	return JOB_SLEEP;
}

/* For when the recording waits for the collector itself, and not for events. */
static enum job_result sleep_for_a_tick(struct recording *recording)
{
	recording->file.header->asleep = 1;
	recording->job.due_ms = monotonic_ms() + TICK_MS;
	return JOB_SLEEP;
}

static enum job_result drain(struct job *job)
{
	struct recording *recording = CONTAINER_OF(job, struct recording, job);
	struct wire_header *header = recording->file.header;
	header->asleep = 0;
	enum recording_end end = recording->end;
	bool goes_on = end == RECORDING_RUNNING && header->stop_cause == WIRE_RUNNING && is_healthy(recording);
	if (goes_on && writer_is_full(&recording->writer))
		return sleep_for_a_tick(recording);
	bool searches = recording_search_is_wanted(recording) && is_healthy(recording) &&
			(end == RECORDING_DETACHED || (goes_on && recording_search_is_awaited(recording)));
	if (goes_on || searches)
		take_events(recording);
	if (searches && !recording_search_run(recording))
		return recording->merge.has_backlog ? JOB_AGAIN : sleep_for_a_tick(recording);
	return goes_on ? sleep_until_events(recording) : finish(recording);
}

void send_welcome(const struct control_settings *settings, int greeting_fd, enum attach_result result, int shared_fd,
		  const struct buffer *plans)
{
	struct wire_welcome welcome = { .result = result, .plan_bytes = plans ? plans->length : 0 };
	memcpy(welcome.password, settings->session_id + SESSION_COLLECTOR_PASSWORD_AT, sizeof welcome.password);
	control_send_packet(greeting_fd, &welcome, sizeof welcome, shared_fd);
	if (welcome.plan_bytes)
		control_send_packet(greeting_fd, plans->bytes, plans->length, -1);
}

static void welcome(struct recording *recording)
{
	const struct control_settings *settings = &recording->run->settings;
	struct wire_header *header = recording->file.header;
	header->sample_bytes = settings->sample_bytes;
	header->flags = settings->wire_flags | (recording->merge.cores.may_time ? WIRE_MAY_TIME : 0) |
			(!settings->attached && barrier_is_allowed(recording->proc_pid) ? WIRE_HAS_BARRIER : 0) |
			(module_files_are_ours(&recording->ledger.module_files) ? WIRE_SHARES_FILES : 0);
	memcpy(header->library_path, settings->library_path, sizeof header->library_path);
	recording->has_header = true;
	if (recording_search_is_wanted(recording))
		leak_search_prepare(header, recording->pid);
	struct entry_plans plans;
	entry_plans_make(&plans, settings, recording->proc_pid, &recording->plan_request);
	recording->resident.built_in = plans.built_in;
	if (*plans.missing.text)
		recording_report(recording, CONTROL_WARNING, "%s", plans.missing.text);
	if (recording->fifo)
		fifo_reader_welcome(recording->fifo, ATTACH_OK, &recording->file, &plans.bytes);
	else
		send_welcome(settings, recording->greeting_fd, ATTACH_OK, recording->file.fd, &plans.bytes);
	buffer_deinit(&plans.bytes);
	cleanup_close(&recording->greeting_fd);
}

static size_t spare_stacks(const struct recording *recording)
{
	/* A graph refers to stacks from the search until the end. */
	return recording_search_wants_graph(recording) ? 0
	       : recording->run->settings.rotate_ms    ? SPARE_STACKS_WHEN_ROTATING
						       : SPARE_STACKS;
}

static void prepare_head(struct recording *recording)
{
	process_command_line(recording->proc_pid, &recording->command_line);
	recording->parent_pid = process_parent(recording->proc_pid);
	recording->start_unix_ms = run_clock_unix_ms(&recording->run->clock, recording->start_ms);
	if (recording->run->settings.rotate_ms)
		rotation_begin_first_part(recording);
}

static enum job_result begin(struct job *job)
{
	struct recording *recording = CONTAINER_OF(job, struct recording, job);
	ledger_init(&recording->ledger, &(struct ledger_settings){ recording->proc_pid, recording->run->symbolizer,
								   recording->run->settings.sample_bytes,
								   (void *)(recording->file.bytes + WIRE_FILTER_OFFSET),
								   listen_to_ledger, spare_stacks(recording) });
	bool has_older_blocks = recording->run->settings.attached ||
				(!recording->is_first && process_is_plain_fork(recording->proc_pid));
	if (has_older_blocks && !recording->run->settings.sample_bytes)
		older_frees_count_unrecorded(&recording->ledger.older, &recording->ledger.chunks);
	recording->merge = (struct merge){ .file = &recording->file, .ledger = &recording->ledger };
	many_cores_init(&recording->merge.cores);
	if (recording->run->settings.replayable)
		recording->merge.replay = replay_log_create();
	prepare_head(recording);
	resident_size_init(&recording->resident, recording->proc_pid, recording->is_attached, recording->is_first);
	/* Once it is welcomed, the process may end at any time. */
	AUTO_CLOSE int program_fd = process_open_link(recording->proc_pid, "exe", O_RDONLY);
	welcome(recording);
	default_suppressions_record(&recording->ledger, program_fd);
	job->step = drain;
	return sleep_until_events(recording);
}

bool drain_job_start(struct recording *recording, struct error *err)
{
	recording->wait_status = recording->exit_status = STATUS_UNKNOWN;
	recording->start_ms = run_clock_ms(&recording->run->clock);
	process_program_name(recording->proc_pid, recording->program, sizeof recording->program);
	if (!(recording->fifo ? shared_file_init_unshared : shared_file_init)(&recording->file, err))
		return false;
	shared_file_own(&recording->file);
	recording->job = (struct job){ begin, .asleep = &recording->file.header->asleep };
	recording->run->draining_count++;
	thread_pool_add(&recording->run->drain_pool, &recording->job);
	return true;
}

void drain_job_end(struct recording *recording, enum recording_end end, int wait_status)
{
	if (recording->end != RECORDING_RUNNING)
		return;
	recording->wait_status = wait_status;
	recording->end_ms = run_clock_ms(&recording->run->clock);
	recording->end = end;
	futex_clear_and_wake(recording->job.asleep);
}

void drain_job_ask_for_search(struct recording *recording)
{
	recording->leaks.is_asked_for = true;
	futex_clear_and_wake(recording->job.asleep);
}

void drain_job_destroy(struct recording *recording)
{
	leak_search_deinit(&recording->leaks);
	merge_deinit(&recording->merge);
	ledger_deinit(&recording->ledger);
	fifo_reader_destroy(recording->fifo);
	shared_file_deinit(&recording->file);
	part_start_destroy(recording->part.unwritten_start);
	buffer_deinit(&recording->command_line);
	free(recording->exec_path);
	free(recording->path);
	free(recording->note);
	free(recording);
}
