#include "collector/server/subject.h"

#include <string.h>
#include <sys/eventfd.h>

#include "collector/server/process_facts.h"
#include "collector/server/subject_outcome.h"
#include "collector/server/subject_recording.h"
#include "common/base/cleanup.h"
#include "common/base/units.h"
#include "common/process/pid_namespace.h"

enum {
	TICK_MS = 10,
	/* After this long without news, a process is looked at and written less often. */
	IDLE_AFTER_MS = 1000,
	IDLE_TICK_MS = 50,
	FLUSH_MS = 500,
	IDLE_FLUSH_MS = 1000,
	/* Bounds what a report must replay to find the peak. */
	CHUNK_TEXT_BYTES = 8 << 20,
	/* A process that sends this much in one round may keep a thread to itself. */
	BUSY_ROUND_BYTES = 16 << 10,
};

static struct subject *subject_of(struct ledger *ledger)
{
	return CONTAINER_OF(ledger, struct subject, ledger);
}

static void tick(struct subject *subject, uint64_t now_ms)
{
	subject->tick_ms = now_ms;
	subject_add_resident_size(subject);
	ledger_add_time(&subject->ledger, now_ms);
}

static void listen_to_ledger(struct ledger *ledger, enum wire_op op, uint64_t value, const char *text)
{
	struct subject *subject = subject_of(ledger);
	if (op == WIRE_EXIT) {
		subject->exit_status = (int)(value & 0xff);
		subject_add_resident_size(subject);
	} else if (value == WIRE_TEXT_MARK) {
		ledger_add_time(ledger, ledger->now_ms);
	} else if (value == WIRE_TEXT_EXEC) {
		free(subject->exec_path);
		subject->exec_path = *text ? must_strdup(text) : NULL;
		subject->exec_is_explained &= *text != '\0';
	} else if (value == WIRE_TEXT_UNRECORDED) {
		subject->exec_is_explained = true;
		control_send_text(CONTROL_FD, CONTROL_WARNING, "%s", text);
	} else if (value == WIRE_TEXT_MISSING) {
		control_send_text(CONTROL_FD, CONTROL_WARNING, "%s (%d): %s", subject->program, subject->pid, text);
	}
}

static void count_children(struct subject *subject)
{
	int32_t started = subject->file.header->children_started;
	if (started != subject->children_started)
		subject->last_child_ms = monotonic_ms();
	subject->children_started = started;
}

static bool is_idle(const struct subject *subject, uint64_t now_ms)
{
	return now_ms - subject->news_ms > IDLE_AFTER_MS;
}

static void take_news(struct subject *subject)
{
	uint64_t now_ms = subject_elapsed_ms(subject);
	subject->ledger.now_ms = now_ms;
	size_t taken_bytes = merge_round(&subject->merge);
	subject->job.is_busy = taken_bytes >= BUSY_ROUND_BYTES;
	if (taken_bytes)
		subject->news_ms = now_ms;
	count_children(subject);
	if (!subject_deserves_file(subject)) {
		subject->tick_ms = now_ms;
		return;
	}
	if (now_ms - subject->flush_ms >= (is_idle(subject, now_ms) ? IDLE_FLUSH_MS : FLUSH_MS) ||
	    chunk_builder_text_bytes(&subject->ledger.chunks) >= CHUNK_TEXT_BYTES)
		subject_flush(subject, now_ms);
	else if (now_ms - subject->tick_ms >= TICK_MS || !subject->resident_pages)
		tick(subject, now_ms);
}

static bool can_go_on(const struct subject *subject)
{
	return !subject->failed && !subject->merge.malformed && !(subject->has_writer && subject->writer.error);
}

static bool wants_leak_search(const struct subject *subject)
{
	return (subject->context->settings.wire_flags & WIRE_FIND_LEAKS) && !subject->leaks.tried;
}

static bool wants_graph(const struct subject *subject)
{
	return subject->is_first && *subject->context->settings.graph_path;
}

static void warn_about_search(struct ledger *ledger, const char *text)
{
	subject_report(subject_of(ledger), CONTROL_WARNING, "%s", text);
}

/* Returns false if the search must wait its turn. The process is drained meanwhile. */
static bool search_for_leaks(struct subject *subject)
{
	struct error err;
	struct leak_search_request request = { subject->pid, &subject->merge, subject->is_attached,
					       wants_graph(subject), warn_about_search };
	if (subject->is_first && !subject->is_attached)
		control_send_packet_if_room(CONTROL_FD, &(struct control_message){ .kind = CONTROL_SEARCHING },
					    sizeof(struct control_message));
	if (subject_deserves_file(subject)) {
		if (!thread_pool_begin_blocking(&subject->context->drain_pool))
			return false;
		if (!proc_is_ours(&err) || !leak_search_run(&subject->leaks, &request, &err))
			subject_report(subject, CONTROL_WARNING, "lost blocks are unknown: %s", err.text);
		thread_pool_end_blocking(&subject->context->drain_pool);
	}
	leak_search_release(&subject->leaks, subject->file.header);
	return true;
}

static void report_missed_search(struct subject *subject)
{
	if (wants_leak_search(subject) && subject_deserves_file(subject) && subject->end == SUBJECT_DIED &&
	    !subject_ran_another_program(subject))
		subject_report(
			subject, CONTROL_WARNING,
			"lost blocks are unknown: the process ended without calling exit, as when a signal kills it");
}

static void save_graph(struct subject *subject)
{
	struct error err;
	if (wants_graph(subject) && !subject_ran_another_program(subject) &&
	    !leak_search_save_graph(&subject->leaks, &subject->ledger, subject->context->settings.graph_path, &err))
		control_send_text(CONTROL_FD, CONTROL_FAILURE, "%s", err.text);
	leak_search_deinit(&subject->leaks);
}

/* The subject may be freed as soon as it is marked as finished. */
static void conclude(struct writer *writer)
{
	struct subject *subject = CONTAINER_OF(writer, struct subject, writer);
	int finished_fd = subject->context->finished_fd;
	if (writer->error)
		subject_report(subject, CONTROL_FAILURE, "cannot write the recording: %s; choose another place with -o",
			       strerror(writer->error));
	save_graph(subject);
	subject->finished = true;
	eventfd_write(finished_fd, 1);
}

static enum job_result finish(struct subject *subject)
{
	if (subject->end != SUBJECT_DETACHED || !subject->leaks.done)
		merge_set_goal(&subject->merge);
	while (!merge_reached_goal(&subject->merge) && can_go_on(subject))
		take_news(subject);
	count_children(subject);
	cleanup_close(&subject->statm_fd);
	shared_file_close(&subject->file);
	report_missed_search(subject);
	subject_finish_file(subject, conclude);
	return JOB_DONE;
}

static enum job_result sleep_until_news(struct subject *subject)
{
	if (subject->merge.has_backlog)
		return JOB_AGAIN;
	subject->file.header->asleep = 1;
	/* Idle processes are all looked at together, which saves wake-ups. */
	subject->job.due_ms = is_idle(subject, subject->tick_ms) ? ALIGN_UP(monotonic_ms() + 1, IDLE_TICK_MS)
								 : subject->start_ms + subject->tick_ms + TICK_MS;
	bool has_news = subject->end != SUBJECT_RUNNING || merge_is_wanted(&subject->merge) ||
			(wants_leak_search(subject) && leak_search_is_awaited(subject->file.header));
	return has_news ? JOB_AGAIN : JOB_SLEEP;
}

/* For when the subject waits for the collector itself, and not for news. */
static enum job_result sleep_for_a_tick(struct subject *subject)
{
	subject->file.header->asleep = 1;
	subject->job.due_ms = monotonic_ms() + TICK_MS;
	return JOB_SLEEP;
}

static enum job_result drain(struct job *job)
{
	struct subject *subject = CONTAINER_OF(job, struct subject, job);
	struct wire_header *header = subject->file.header;
	header->asleep = 0;
	enum subject_end end = subject->end;
	bool goes_on = end == SUBJECT_RUNNING && header->stop_cause == WIRE_RUNNING && can_go_on(subject);
	if (goes_on && writer_is_full(&subject->writer))
		return sleep_for_a_tick(subject);
	/* After a detach, the recording ends where the search found the process. */
	bool searches = wants_leak_search(subject) && can_go_on(subject) &&
			(end == SUBJECT_DETACHED || (goes_on && leak_search_is_awaited(header)));
	if (goes_on || searches)
		take_news(subject);
	if (searches && !search_for_leaks(subject))
		return subject->merge.has_backlog ? JOB_AGAIN : sleep_for_a_tick(subject);
	return goes_on ? sleep_until_news(subject) : finish(subject);
}

void subject_send_welcome(const struct control_settings *settings, int greeting_fd, enum attach_result result,
			  int shared_fd)
{
	struct wire_welcome welcome = { .result = result };
	memcpy(welcome.password, settings->session + SESSION_COLLECTOR_PASSWORD_AT, sizeof welcome.password);
	control_send_packet(greeting_fd, &welcome, sizeof welcome, shared_fd);
}

static void welcome(struct subject *subject)
{
	const struct control_settings *settings = &subject->context->settings;
	struct wire_header *header = subject->file.header;
	header->sample_bytes = settings->sample_bytes;
	header->flags = settings->wire_flags;
	memcpy(header->library_path, settings->library_path, sizeof header->library_path);
	if (wants_leak_search(subject))
		leak_search_prepare(header, subject->pid);
	subject_send_welcome(settings, subject->greeting_fd, ATTACH_OK, subject->file.fd);
	close(subject->greeting_fd);
}

static enum job_result begin(struct job *job)
{
	struct subject *subject = CONTAINER_OF(job, struct subject, job);
	ledger_init(&subject->ledger,
		    &(struct ledger_settings){ subject->proc_pid, subject->context->symbolizer,
					       subject->context->settings.sample_bytes,
					       (void *)(subject->file.bytes + WIRE_FILTER_OFFSET), listen_to_ledger });
	subject->merge = (struct merge){ .file = &subject->file, .ledger = &subject->ledger };
	subject->ledger.stacks.keeps_frames = *subject->context->settings.graph_path;
	if (subject->context->settings.replayable)
		subject->merge.replay = replay_log_create();
	subject_add_head(subject);
	welcome(subject);
	job->step = drain;
	return sleep_until_news(subject);
}

struct subject *subject_start(struct subject_context *context, struct subject_origin origin, struct error *err)
{
	AUTO_FREE struct subject *subject = must_calloc(1, sizeof *subject);
	*subject = (struct subject){ { .step = begin },
				     context,
				     origin.pid,
				     origin.proc_pid,
				     .is_first = origin.is_first,
				     .is_attached = origin.is_attached,
				     .wait_status = SUBJECT_STATUS_UNKNOWN,
				     .exit_status = SUBJECT_STATUS_UNKNOWN,
				     .greeting_fd = origin.greeting_fd,
				     .output_fd = origin.output_fd,
				     .statm_fd = -1,
				     .start_ms = monotonic_ms() };
	process_program_name(origin.proc_pid, subject->program, sizeof subject->program);
	if (!shared_file_init(&subject->file, err))
		return NULL;
	shared_file_own(&subject->file);
	subject->job.asleep = &subject->file.header->asleep;
	thread_pool_add(&context->drain_pool, &subject->job);
	return TAKE(subject);
}

void subject_end(struct subject *subject, enum subject_end end, int wait_status)
{
	if (subject->end != SUBJECT_RUNNING)
		return;
	subject->wait_status = wait_status;
	subject->end = end;
	futex_clear_and_wake(subject->job.asleep);
}

void subject_destroy(struct subject *subject)
{
	leak_search_deinit(&subject->leaks);
	merge_deinit(&subject->merge);
	ledger_deinit(&subject->ledger);
	shared_file_deinit(&subject->file);
	free(subject->exec_path);
	free(subject->path);
	free(subject);
}
