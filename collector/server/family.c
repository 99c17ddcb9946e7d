#include "collector/server/family.h"

#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/syscall.h>

#include "collector/server/outputs.h"
#include "collector/server/process_facts.h"
#include "common/base/cleanup.h"
#include "common/base/units.h"
#include "common/process/pid_namespace.h"

enum { CHILD_PATIENCE_MS = 2000, KEPT_RESULTS = 8 };

void family_deinit(struct family *family)
{
	free(family->members.items);
	free(family->results.items);
	cleanup_close(&family->output_fd);
}

static void end_member(struct family *family, struct member *member, enum subject_end end, int wait_status)
{
	if (member->pid_fd < 0)
		return;
	epoll_ctl(family->poll_fd, EPOLL_CTL_DEL, member->pid_fd, NULL);
	close(take_fd(&member->pid_fd));
	subject_end(member->subject, end, wait_status);
	if (member->subject->pid == family->first_pid && end != SUBJECT_REPLACED)
		family->first_has_ended = true;
}

static void end_dead_member(struct family *family, struct member *member)
{
	int status;
	if (!process_wait_status(member->subject->proc_pid, member->pid_fd, &status))
		status = SUBJECT_STATUS_UNKNOWN;
	end_member(family, member, SUBJECT_DIED, status);
}

static bool has_died(const struct member *member)
{
	return poll(&(struct pollfd){ .fd = member->pid_fd, .events = POLLIN }, 1, 0) > 0;
}

static struct member *find_running(struct family *family, pid_t pid)
{
	for (size_t i = 0; i < family->members.count; i++)
		if (family->members.items[i].subject->pid == pid && family->members.items[i].pid_fd >= 0)
			return &family->members.items[i];
	return NULL;
}

/* The first process's latest program has the output's name. */
static int take_output(struct family *family, struct member *previous)
{
	struct outputs *outputs = &family->context->outputs;
	struct error err;
	if (!family->first_has_joined) {
		family->first_has_joined = true;
		if (outputs_begin(outputs, family->output_fd, &err))
			return take_fd(&family->output_fd);
	} else if (previous && previous->subject->is_first) {
		int fd = outputs_pass_on(outputs, previous->subject->program, family->first_pid, &previous->moved_path,
					 &err);
		previous->subject->is_first = fd < 0 && !previous->moved_path;
		if (fd >= 0)
			return fd;
	} else {
		return -1;
	}
	control_send_text(CONTROL_FD, CONTROL_WARNING, "%s, so the program's recording is among the children",
			  err.text);
	return -1;
}

static bool start_member(struct family *family, struct subject_origin origin, struct error *err)
{
	AUTO_CLOSE int pid_fd = (int)syscall(SYS_pidfd_open, origin.pid, 0);
	if (pid_fd < 0)
		return fail_errno(err, "cannot watch it (Linux 5.3 or later is needed; see also ulimit -n)");
	origin.proc_pid = pid_in_proc(origin.pid);
	struct subject *subject = subject_start(family->context, origin, err);
	if (!subject)
		return false;
	if (origin.pid != family->first_pid || !family->client_tells_end)
		epoll_ctl(family->poll_fd, EPOLL_CTL_ADD, pid_fd, &(struct epoll_event){ EPOLLIN, .data.fd = pid_fd });
	*ARRAY_APPEND(&family->members) = (struct member){ subject, take_fd(&pid_fd), NULL };
	return true;
}

void family_admit(struct family *family, pid_t pid, int greeting_fd)
{
	const struct control_settings *settings = &family->context->settings;
	if (!family->first_pid)
		family->first_pid = pid;
	bool is_first_process = pid == family->first_pid && !family->first_has_ended;
	if (family->detached || (!is_first_process && !(settings->wire_flags & WIRE_FOLLOW_CHILDREN))) {
		subject_send_welcome(settings, greeting_fd, ATTACH_REFUSED, -1);
		close(greeting_fd);
		return;
	}
	struct member *previous = find_running(family, pid);
	if (previous && has_died(previous)) {
		end_dead_member(family, previous);
		previous = NULL;
	}
	family->children_joined += !previous && !is_first_process;
	struct subject_origin origin = { pid, .greeting_fd = greeting_fd,
					 .is_attached = settings->attached && !family->first_has_joined };
	origin.output_fd = is_first_process ? take_output(family, previous) : -1;
	origin.is_first = origin.output_fd >= 0;
	if (previous)
		end_member(family, previous, SUBJECT_REPLACED, SUBJECT_STATUS_UNKNOWN);
	struct error err;
	if (start_member(family, origin, &err))
		return;
	control_send_text(CONTROL_FD, CONTROL_FAILURE, "process %d is not recorded: %s", pid, err.text);
	subject_send_welcome(settings, greeting_fd, ATTACH_NO_MEMORY, -1);
	close(greeting_fd);
	cleanup_close(&origin.output_fd);
	family->first_has_ended |= is_first_process && !family->client_tells_end;
}

bool family_note_death(struct family *family, int pid_fd)
{
	for (size_t i = 0; i < family->members.count; i++) {
		if (family->members.items[i].pid_fd == pid_fd) {
			end_dead_member(family, &family->members.items[i]);
			return true;
		}
	}
	return false;
}

void family_note_client_child_ended(struct family *family, int wait_status)
{
	struct member *first = family->client_tells_end ? find_running(family, family->first_pid) : NULL;
	if (first)
		end_member(family, first, SUBJECT_DIED, wait_status);
	family->first_has_ended = true;
	family->client_tells_end = false;
}

void family_lose_client(struct family *family)
{
	struct member *first = family->client_tells_end ? find_running(family, family->first_pid) : NULL;
	if (first)
		epoll_ctl(family->poll_fd, EPOLL_CTL_ADD, first->pid_fd,
			  &(struct epoll_event){ EPOLLIN, .data.fd = first->pid_fd });
	else
		family->first_has_ended = true;
	family->client_tells_end = false;
}

void family_detach(struct family *family)
{
	for (size_t i = 0; i < family->members.count; i++) {
		struct member *member = &family->members.items[i];
		if (member->pid_fd >= 0 && has_died(member))
			end_dead_member(family, member);
		end_member(family, member, SUBJECT_DETACHED, SUBJECT_STATUS_UNKNOWN);
	}
	family->detached = family->first_has_ended = true;
}

static struct control_message describe(enum control_kind kind, const struct subject *subject)
{
	struct control_message message = { kind, .pid = subject->pid, .is_first = subject->is_first };
	memcpy(message.program, subject->program, sizeof message.program);
	return message;
}

/* The first, and then the largest. */
static int compare_results(const void *left, const void *right)
{
	const struct control_message *a = left, *b = right;
	if (a->is_first != b->is_first)
		return b->is_first - a->is_first;
	return (a->totals.peak_bytes < b->totals.peak_bytes) - (a->totals.peak_bytes > b->totals.peak_bytes);
}

static void keep_result(struct family *family, const struct member *member)
{
	const struct subject *subject = member->subject;
	const char *path = subject->is_first ? family->context->settings.output_path : member->moved_path ?: subject->path;
	if (!path || !subject->has_writer)
		return;
	struct control_message *result = ARRAY_APPEND(&family->results);
	*result = describe(CONTROL_RESULT, subject);
	result->totals = subject->totals;
	snprintf(result->text, sizeof result->text, "%s", path);
	qsort(family->results.items, family->results.count, sizeof *result, compare_results);
	family->results.count = MIN(family->results.count, KEPT_RESULTS);
	family->result_count++;
	if (!subject->is_first) {
		family->lost_in_children.lost_bytes += subject->totals.lost_bytes;
		family->lost_in_children.lost_blocks += subject->totals.lost_blocks;
	}
}

void family_collect(struct family *family)
{
	for (size_t i = family->members.count; i-- > 0;) {
		struct member *member = &family->members.items[i];
		struct subject *subject = member->subject;
		if (!subject->finished)
			continue;
		/* It has stopped by itself. A launched program runs on, and heaptrack waits for it. */
		end_member(family, member, family->client_tells_end ? SUBJECT_REPLACED : SUBJECT_DETACHED, 0);
		if (subject->is_first)
			outputs_note_first_closed(&family->context->outputs);
		keep_result(family, member);
		family->children_started += subject->children_started;
		family->last_child_ms = MAX(family->last_child_ms, subject->last_child_ms);
		subject_destroy(subject);
		free(member->moved_path);
		*member = family->members.items[--family->members.count];
	}
}

bool family_is_finishing(const struct family *family)
{
	for (size_t i = 0; i < family->members.count; i++)
		if (family->members.items[i].pid_fd < 0)
			return true;
	return false;
}

static int64_t absent_children(const struct family *family)
{
	int64_t started = family->children_started;
	for (size_t i = 0; i < family->members.count; i++)
		started += family->members.items[i].subject->children_started;
	return family->detached ? 0 : started - family->children_joined;
}

uint64_t family_awaits_child_ms(const struct family *family)
{
	uint64_t now_ms = monotonic_ms(), until_ms = family->last_child_ms + CHILD_PATIENCE_MS;
	return absent_children(family) > 0 && until_ms > now_ms ? until_ms - now_ms : 0;
}

void family_report(struct family *family)
{
	if (!family->members.count && absent_children(family) > 0)
		control_send_text(
			CONTROL_FD, CONTROL_WARNING,
			"%lld child processes are not recorded: they may be setuid or sandboxed, or have ended early",
			(long long)absent_children(family));
	for (size_t i = 0; i < family->results.count; i++)
		control_send_packet(CONTROL_FD, &family->results.items[i], sizeof family->results.items[i], -1);
	for (size_t i = 0; i < family->members.count; i++) {
		struct control_message running = describe(CONTROL_STILL_RUNNING, family->members.items[i].subject);
		control_send_packet(CONTROL_FD, &running, sizeof running, -1);
	}
	struct control_message done = { CONTROL_DONE, .recording_count = family->result_count,
					.totals = family->lost_in_children };
	control_send_packet(CONTROL_FD, &done, sizeof done, -1);
}
