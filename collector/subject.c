#include "collector/subject.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/wait.h>
#include <time.h>

#include "collector/hex.h"
#include "collector/outputs.h"
#include "collector/process_facts.h"
#include "common/cleanup.h"
#include "common/file_format.h"
#include "common/threads.h"
#include "common/units.h"

enum {
	TICK_MS = 10,
	/* After this long without news, a process is looked at and written less often. */
	IDLE_AFTER_MS = 1000,
	IDLE_TICK_MS = 50,
	FLUSH_MS = 500,
	IDLE_FLUSH_MS = 1000,
	/* Bounds what a report must replay to find the peak. */
	CHUNK_TEXT_BYTES = 8 << 20,
};

static struct subject *subject_of(struct ledger *ledger)
{
	return (struct subject *)((char *)ledger - offsetof(struct subject, ledger));
}

/* Goes into the file and to the user. A failure also ends the recording. */
__attribute__((format(printf, 3, 4))) static void report(struct subject *subject, enum control_kind kind,
							 const char *format, ...)
{
	char text[sizeof(struct error)];
	va_list args;
	va_start(args, format);
	vsnprintf(text, sizeof text, format, args);
	va_end(args);
	subject->failed |= kind == CONTROL_FAILURE;
	ledger_say(&subject->ledger, "#missing ", text);
	control_send_text(CONTROL_FD, kind, "%s (%d): %s", subject->program, subject->pid, text);
}

static void add_head(struct subject *subject)
{
	const struct control_settings *settings = &subject->context->settings;
	struct buffer *lines = &subject->ledger.chunks.chunk.definitions.lines;
	AUTO(buffer_deinit) struct buffer command = { 0 };
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	process_command_line(subject->pid, &command);
	buffer_printf(lines, "v %x %x\n#format %x\n", KDE_TOOL_VERSION, KDE_FORMAT_VERSION, FILE_FORMAT_VERSION);
	append_text_record(lines, "X ", command.length ? command.bytes : subject->program,
			   command.length ?: strlen(subject->program));
	append_hex_record(lines, "I", (uint64_t[]){ sysconf(_SC_PAGESIZE), sysconf(_SC_PHYS_PAGES) }, 2);
	append_hex_record(
		lines, "#process",
		(uint64_t[]){ subject->pid, process_parent(subject->pid), now.tv_sec * 1000 + now.tv_nsec / 1000000 },
		3);
	if (subject->is_attached)
		buffer_printf(lines, "A\n");
	if (settings->sample_bytes)
		append_hex_record(lines, "#sample", &settings->sample_bytes, 1);
	if (settings->raw)
		buffer_printf(lines, "#raw\n");
}

static void add_resident_size(struct subject *subject)
{
	uint64_t resident, shared;
	if (!process_resident_pages(subject->statm_fd, &resident, &shared))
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

static uint64_t elapsed_ms(const struct subject *subject)
{
	return monotonic_ms() - subject->start_ms;
}

static void tick(struct subject *subject, uint64_t now_ms)
{
	subject->tick_ms = now_ms;
	add_resident_size(subject);
	ledger_add_time(&subject->ledger, now_ms);
}

static void listen_to_ledger(struct ledger *ledger, enum wire_op op, uint64_t value, const char *text)
{
	struct subject *subject = subject_of(ledger);
	if (op == WIRE_EXIT) {
		subject->exit_status = (int)(value & 0xff);
		add_resident_size(subject);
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

/* A child that only forks and runs another program gets no file. */
static bool deserves_file(const struct subject *subject)
{
	return subject->has_writer || subject->output_fd >= 0 || subject->ledger.stacks.traces.count > 0;
}

static bool open_writer(struct subject *subject)
{
	struct error err;
	if (subject->has_writer)
		return true;
	if (subject->output_fd < 0)
		subject->output_fd = outputs_open_child(&subject->context->settings, subject->program, subject->pid,
							&subject->path, &err);
	if (subject->output_fd < 0) {
		if (!subject->failed)
			report(subject, CONTROL_FAILURE, "%s", err.text);
		return false;
	}
	writer_init(&subject->writer, take_fd(&subject->output_fd), subject->context->symbolizer);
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

static void flush(struct subject *subject, uint64_t now_ms)
{
	if (!open_writer(subject))
		return;
	add_resident_size(subject);
	kind_table_write_ages(&subject->ledger.kinds);
	ruby_figures_write_ages(&subject->ledger);
	writer_submit(&subject->writer, finish_chunk(subject, now_ms));
	if (subject->is_first && subject->context->settings.attached) {
		struct control_message progress = { CONTROL_PROGRESS, .totals = subject->totals };
		control_send_packet_if_room(CONTROL_FD, &progress, sizeof progress);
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
	uint64_t now_ms = elapsed_ms(subject);
	subject->ledger.now_ms = now_ms;
	if (merge_round(&subject->merge))
		subject->news_ms = now_ms;
	count_children(subject);
	if (!deserves_file(subject)) {
		subject->tick_ms = now_ms;
		return;
	}
	if (now_ms - subject->flush_ms >= (is_idle(subject, now_ms) ? IDLE_FLUSH_MS : FLUSH_MS) ||
	    chunk_builder_text_bytes(&subject->ledger.chunks) >= CHUNK_TEXT_BYTES)
		flush(subject, now_ms);
	else if (now_ms - subject->tick_ms >= TICK_MS || !subject->resident_pages)
		tick(subject, now_ms);
}

static void wait_for_news(struct subject *subject)
{
	if (subject->merge.has_backlog)
		return;
	subject->file.header->asleep = 1;
	uint64_t now_ms = elapsed_ms(subject);
	uint64_t due_ms = subject->tick_ms + (is_idle(subject, now_ms) ? IDLE_TICK_MS : TICK_MS);
	if (due_ms > now_ms && subject->end == SUBJECT_RUNNING && !merge_is_wanted(&subject->merge))
		shared_file_sleep(&subject->file, due_ms - now_ms);
	subject->file.header->asleep = 0;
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
	report(subject_of(ledger), CONTROL_WARNING, "%s", text);
}

static void search_for_leaks(struct subject *subject)
{
	struct error err;
	struct leak_search_request request = { subject->pid, &subject->merge, subject->is_attached,
					       wants_graph(subject), warn_about_search };
	if (deserves_file(subject) && !leak_search_run(&subject->leaks, &request, &err))
		report(subject, CONTROL_WARNING, "lost blocks are unknown: %s", err.text);
	leak_search_release(&subject->leaks, subject->file.header);
}

static bool ran_another_program(const struct subject *subject)
{
	return subject->end == SUBJECT_REPLACED || subject->exec_path;
}

static void report_missed_search(struct subject *subject)
{
	if (wants_leak_search(subject) && deserves_file(subject) && subject->end == SUBJECT_DIED &&
	    !ran_another_program(subject))
		report(subject, CONTROL_WARNING,
		       "lost blocks are unknown: the process ended without calling exit, as when a signal kills it");
}

static void save_graph(struct subject *subject)
{
	struct error err;
	if (wants_graph(subject) && !ran_another_program(subject) &&
	    !leak_search_save_graph(&subject->leaks, &subject->ledger, subject->context->settings.graph_path, &err))
		control_send_text(CONTROL_FD, CONTROL_FAILURE, "%s", err.text);
	leak_search_deinit(&subject->leaks);
}

static void drain(struct subject *subject)
{
	while (subject->end == SUBJECT_RUNNING && subject->file.header->stop_cause == WIRE_RUNNING &&
	       can_go_on(subject)) {
		wait_for_news(subject);
		take_news(subject);
		if (leak_search_is_awaited(subject->file.header) && wants_leak_search(subject)) {
			take_news(subject);
			search_for_leaks(subject);
		}
	}
	/* The recording then ends where the search found the process. */
	if (subject->end == SUBJECT_DETACHED && wants_leak_search(subject) && can_go_on(subject))
		search_for_leaks(subject);
	if (subject->end != SUBJECT_DETACHED || !subject->leaks.done)
		merge_set_goal(&subject->merge);
	while (!merge_reached_goal(&subject->merge) && can_go_on(subject))
		take_news(subject);
	count_children(subject);
}

/* The process was welcomed, but no thread of it has taken a lane. A child may have been killed at that moment. */
static bool never_began(const struct subject *subject)
{
	bool was_killed = subject->wait_status != SUBJECT_STATUS_UNKNOWN && WIFSIGNALED(subject->wait_status);
	return !subject->file.header->lane_count && subject->end != SUBJECT_DETACHED &&
	       (subject->is_first || !was_killed);
}

static void report_gaps(struct subject *subject)
{
	const struct wire_header *header = subject->file.header;
	uint32_t cause = header->stop_cause;
	uint64_t missed_calls = header->missed_calls;
	if (subject->merge.malformed)
		report(subject, CONTROL_FAILURE, "recording stopped early: the program wrote over heaptrack's buffers");
	else if (cause == WIRE_STOP_STALLED)
		report(subject, CONTROL_FAILURE,
		       "recording stopped early: the collector made no progress for %d seconds", WIRE_STALL_SECONDS);
	else if (cause == WIRE_STOP_LIMIT)
		report(subject, CONTROL_FAILURE,
		       "recording stopped early: the program has too many threads or libraries");
	else if (cause == WIRE_STOP_SANDBOX)
		report(subject, CONTROL_FAILURE,
		       "recording stopped early: the program's seccomp filter forbids calls that heaptrack needs; "
		       "turn its sandbox off");
	else if (cause != WIRE_RUNNING)
		report(subject, CONTROL_FAILURE,
		       "recording stopped early: the library could not map memory (see ulimit -v)");
	else if (never_began(subject))
		report(subject, subject->is_first ? CONTROL_FAILURE : CONTROL_WARNING,
		       "nothing is recorded: it did not get heaptrack's buffers (see ulimit -v and -n)");
	if (missed_calls)
		report(subject, CONTROL_WARNING,
		       "up to %" PRIu64 " calls are not recorded: a signal handler or a child of vfork came between",
		       missed_calls);
	if (subject->ledger.unseen_frees)
		report(subject, CONTROL_WARNING,
		       "%" PRIu64
		       " blocks were freed by a way that heaptrack does not see, and more may wrongly count as leaked",
		       subject->ledger.unseen_frees);
}

static void add_end(struct subject *subject)
{
	const char *how = "#end gone";
	uint64_t code = 0;
	int status = subject->wait_status;
	if (status == SUBJECT_STATUS_UNKNOWN && subject->exit_status != SUBJECT_STATUS_UNKNOWN)
		status = W_EXITCODE(subject->exit_status, 0);
	if (subject->failed) {
		how = "#end failed";
	} else if (ran_another_program(subject)) {
		how = "#end exec";
	} else if (subject->end == SUBJECT_DETACHED) {
		how = "#end detach";
	} else if (status != SUBJECT_STATUS_UNKNOWN) {
		how = WIFSIGNALED(status) ? "#end signal" : "#end exit";
		code = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status);
	}
	if (subject->end == SUBJECT_DIED && subject->exec_path && subject->is_first)
		report(subject, CONTROL_FAILURE,
		       "it went on to run %s, which could not be recorded; it may be static, setuid or 32-bit",
		       subject->exec_path);
	chunk_builder_add_numbers(&subject->ledger.chunks, how, &code, 1);
}

/* The first process's case is a failure, and is reported with its end. */
static void report_lost_child(const struct subject *subject)
{
	if (subject->end == SUBJECT_DIED && subject->exec_path && !subject->is_first && !subject->exec_is_explained)
		control_send_text(CONTROL_FD, CONTROL_WARNING,
				  "%s is not recorded: it may be setuid, or have ended before it began",
				  subject->exec_path);
}

static void finish_file(struct subject *subject)
{
	report_lost_child(subject);
	report_gaps(subject);
	if (!deserves_file(subject) || !open_writer(subject))
		return;
	kind_table_write_ages(&subject->ledger.kinds);
	ruby_figures_write_ages(&subject->ledger);
	add_end(subject);
	writer_finish(&subject->writer, finish_chunk(subject, elapsed_ms(subject)));
	if (subject->writer.error)
		report(subject, CONTROL_FAILURE, "cannot write the recording: %s; choose another place with -o",
		       strerror(subject->writer.error));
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
	shared_file_own(&subject->file);
	subject_send_welcome(settings, subject->greeting_fd, ATTACH_OK, subject->file.fd);
	close(subject->greeting_fd);
}

static void *record(void *argument)
{
	struct subject *subject = argument;
	AUTO_FREE char *statm_path = must_format("/proc/%d/statm", process_live_thread(subject->pid));
	subject->statm_fd = open(statm_path, O_RDONLY | O_CLOEXEC);
	ledger_init(&subject->ledger,
		    &(struct ledger_settings){ subject->pid, subject->context->symbolizer,
					       subject->context->settings.sample_bytes,
					       (void *)(subject->file.bytes + WIRE_FILTER_OFFSET), listen_to_ledger });
	subject->merge = (struct merge){ .file = &subject->file, .ledger = &subject->ledger };
	subject->ledger.stacks.keeps_frames = *subject->context->settings.graph_path;
	if (subject->context->settings.replayable)
		subject->merge.replay = replay_log_create();
	add_head(subject);
	welcome(subject);
	drain(subject);
	cleanup_close(&subject->statm_fd);
	shared_file_close(&subject->file);
	report_missed_search(subject);
	finish_file(subject);
	save_graph(subject);
	subject->finished = true;
	eventfd_write(subject->context->finished_fd, 1);
	return NULL;
}

struct subject *subject_start(const struct subject_context *context, struct subject_origin origin, struct error *err)
{
	AUTO_FREE struct subject *subject = must_calloc(1, sizeof *subject);
	*subject = (struct subject){ context,
				     origin.pid,
				     .is_first = origin.is_first,
				     .is_attached = origin.is_attached,
				     .wait_status = SUBJECT_STATUS_UNKNOWN,
				     .exit_status = SUBJECT_STATUS_UNKNOWN,
				     .greeting_fd = origin.greeting_fd,
				     .output_fd = origin.output_fd,
				     .start_ms = monotonic_ms() };
	process_program_name(origin.pid, subject->program, sizeof subject->program);
	if (!shared_file_init(&subject->file, err))
		return NULL;
	errno = pthread_create(&subject->thread, NULL, record, subject);
	if (errno == 0)
		return TAKE(subject);
	error_set_errno(err, "cannot start a thread (see ulimit -u)");
	shared_file_deinit(&subject->file);
	return NULL;
}

void subject_end(struct subject *subject, enum subject_end end, int wait_status)
{
	if (subject->end != SUBJECT_RUNNING)
		return;
	subject->wait_status = wait_status;
	subject->end = end;
	shared_file_wake(&subject->file);
}

void subject_join(struct subject *subject)
{
	pthread_join(subject->thread, NULL);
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
