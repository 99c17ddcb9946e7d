#include "collector/server/process_tree.h"

#include <signal.h>
#include <string.h>
#include <sys/epoll.h>

#include "collector/server/client.h"
#include "collector/server/process_facts.h"
#include "common/base/cleanup.h"
#include "common/base/units.h"
#include "common/process/pid_namespace.h"

enum { CHILD_WAIT_MS = 2000, KEPT_RESULTS = 8 };

void process_tree_deinit(struct process_tree *tree)
{
	free(tree->processes.items);
	free(tree->collected.items);
	free(tree->results.items);
	free(tree->expected.items);
	cleanup_close(&tree->output_fd);
}

bool process_tree_watch(const struct process_tree *tree, int fd)
{
	return epoll_ctl(tree->poll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ EPOLLIN, .data.fd = fd }) == 0;
}

static void end_process(struct process_tree *tree, struct tree_process *process, enum recording_end end,
			int wait_status)
{
	if (process->watch.fd < 0)
		return;
	epoll_ctl(tree->poll_fd, EPOLL_CTL_DEL, process->watch.fd, NULL);
	process_watch_deinit(&process->watch);
	drain_job_end(process->recording, end, wait_status);
	if (process->recording->pid == tree->first_pid && end != RECORDING_REPLACED)
		tree->first_has_ended = true;
}

static void end_dead_process(struct process_tree *tree, struct tree_process *process)
{
	int status;
	if (!process_watch_wait_status(&process->watch, &status))
		status = STATUS_UNKNOWN;
	end_process(tree, process, RECORDING_DIED, status);
}

static bool has_died(const struct tree_process *process)
{
	return process_watch_has_ended(&process->watch);
}

static struct tree_process *find_running(struct process_tree *tree, pid_t pid)
{
	for (size_t i = 0; i < tree->processes.count; i++)
		if (tree->processes.items[i].recording->pid == pid && tree->processes.items[i].watch.fd >= 0)
			return &tree->processes.items[i];
	return NULL;
}

/* The parent may have ended, or have run another program, while its child was on its way to us. */
static uint64_t parent_number(const struct process_tree *tree, pid_t proc_pid)
{
	pid_t parent = process_parent(proc_pid);
	uint64_t number = 0;
	for (size_t i = 0; i < tree->processes.count; i++)
		if (tree->processes.items[i].recording->pid == parent)
			number = MAX(number, tree->processes.items[i].recording->number);
	return number;
}

static pid_t *find_expected(const struct process_tree *tree, pid_t pid)
{
	for (size_t i = 0; i < tree->expected.count; i++)
		if (tree->expected.items[i] == pid)
			return &tree->expected.items[i];
	return NULL;
}

static bool is_recorded(struct process_tree *tree, pid_t pid)
{
	const struct tree_process *process = find_running(tree, pid);
	return process && !has_died(process);
}

bool process_tree_expect(struct process_tree *tree, pid_t pid)
{
	if (is_recorded(tree, pid))
		return true;
	*ARRAY_APPEND(&tree->expected) = pid;
	return false;
}

bool process_tree_note_attach(struct process_tree *tree, pid_t pid, bool has_worked)
{
	pid_t *expected = find_expected(tree, pid);
	if (expected)
		*expected = tree->expected.items[--tree->expected.count];
	/* It was counted as a child when it joined, but no recorded process has started it. */
	tree->children_joined -= has_worked;
	return is_recorded(tree, pid);
}

void process_tree_add_note(struct process_tree *tree, const char *text)
{
	struct tree_process *process = find_running(tree, tree->first_pid);
	for (size_t i = 0; i < tree->processes.count && !process; i++)
		if (tree->processes.items[i].watch.fd >= 0 && tree->processes.items[i].recording->is_attached)
			process = &tree->processes.items[i];
	if (!process)
		return;
	AUTO_FREE char *earlier = atomic_exchange(&process->recording->note, NULL);
	process->recording->note = must_format("%s%s%s", earlier ?: "", earlier ? " " : "", text);
}

bool process_tree_keeps_client(const struct process_tree *tree)
{
	return !tree->first_has_ended || (tree->run->settings.is_group && !tree->detached &&
					  (tree->is_gathering || tree->expected.count || tree->processes.count));
}

/* The file that -o names goes to the program that the first process ran last. Returns its descriptor or -1. */
static int take_output(struct process_tree *tree, struct tree_process *previous)
{
	struct output_files *files = &tree->run->files;
	struct error err;
	if (!tree->first_has_joined) {
		tree->first_has_joined = true;
		if (output_files_begin(files, tree->output_fd, &err))
			return take_fd(&tree->output_fd);
	} else if (previous && previous->recording->is_first) {
		int fd = output_files_pass_on(files, previous->recording->program, tree->first_pid,
					      &previous->moved_path, &err);
		previous->recording->is_first = fd < 0 && !previous->moved_path;
		if (fd >= 0)
			return fd;
	} else {
		return -1;
	}
	client_say(CONTROL_WARNING, "%s, so the program's recording is among the children", err.text);
	return -1;
}

static void make_first(struct process_tree *tree, struct recording *recording, struct tree_process *previous)
{
	if (!tree->run->settings.rotate_ms) {
		recording->output_fd = take_output(tree, previous);
		recording->is_first = recording->output_fd >= 0;
		return;
	}
	recording->is_first = tree->first_has_joined = true;
	if (previous)
		previous->recording->is_first = false;
}

/* Takes the recording, unless it fails. */
static bool start_process(struct process_tree *tree, struct recording *recording, struct error *err)
{
	struct process_watch watch;
	if (!process_watch_init(&watch, recording->pid))
		return fail_errno(err, "cannot watch it%s", errno == EMFILE ? " (see ulimit -n)" : "");
	if (!drain_job_start(recording, err)) {
		process_watch_deinit(&watch);
		return false;
	}
	if (recording->pid != tree->first_pid || !tree->client_reports_exit)
		process_tree_watch(tree, watch.fd);
	*ARRAY_APPEND(&tree->processes) = (struct tree_process){ recording, watch, NULL };
	return true;
}

void process_tree_refuse(const struct process_tree *tree, struct greeting greeting, enum attach_result result)
{
	if (greeting.fifo)
		fifo_reader_welcome(greeting.fifo, result, NULL, NULL);
	else
		send_welcome(&tree->run->settings, greeting.socket_fd, result, -1, NULL);
	fifo_reader_destroy(greeting.fifo);
	cleanup_close(&greeting.socket_fd);
}

static void move_to_fifo(struct process_tree *tree, struct greeting greeting)
{
	struct tree_process *process = find_running(tree, greeting.pid);
	if (!process || !process->recording->has_header || process->recording->fifo) {
		process_tree_refuse(tree, greeting, ATTACH_REFUSED);
		return;
	}
	fifo_reader_welcome(greeting.fifo, ATTACH_OK, &process->recording->file, NULL);
	process->recording->fifo = greeting.fifo;
}

void process_tree_admit(struct process_tree *tree, struct greeting greeting)
{
	pid_t pid = greeting.pid;
	if (greeting.fifo) {
		int fd = greeting.fifo->fds[FIFO_EVENTS];
		epoll_ctl(tree->poll_fd, EPOLL_CTL_ADD, fd,
			  &(struct epoll_event){ EPOLLIN | EPOLLONESHOT, .data.fd = fd });
	}
	if (greeting.fifo && greeting.fifo->reason == FIFO_MLOCKALL) {
		move_to_fifo(tree, greeting);
		return;
	}
	const struct control_settings *settings = &tree->run->settings;
	if (!tree->first_pid)
		tree->first_pid = pid;
	bool is_first_process = pid == tree->first_pid && !tree->first_has_ended;
	bool is_expected = find_expected(tree, pid);
	struct tree_process *previous = find_running(tree, pid);
	if (tree->detached ||
	    !(is_first_process || is_expected || previous || (settings->wire_flags & WIRE_FOLLOW_CHILDREN))) {
		process_tree_refuse(tree, greeting, ATTACH_REFUSED);
		return;
	}
	if (previous && has_died(previous)) {
		end_dead_process(tree, previous);
		previous = NULL;
	}
	tree->children_joined += !previous && !is_first_process;
	struct recording *recording = must_calloc(1, sizeof *recording);
	*recording = (struct recording){ tree->run,
					 pid,
					 pid_in_proc(pid),
					 .greeting_fd = greeting.socket_fd,
					 .fifo = greeting.fifo,
					 .plan_request = greeting.plans,
					 .is_attached = (settings->attached && !tree->first_has_joined) ||
							(is_expected && !previous) };
	recording->number = ++tree->recording_count;
	recording->parent_number = previous ? previous->recording->number : parent_number(tree, recording->proc_pid);
	recording->output_fd = -1;
	if (is_first_process)
		make_first(tree, recording, previous);
	if (previous)
		end_process(tree, previous, RECORDING_REPLACED, STATUS_UNKNOWN);
	struct error err;
	if (start_process(tree, recording, &err))
		return;
	/* One that ended while it waited for the welcome is no failure of ours. */
	bool is_gone = kill(pid, 0) != 0 && errno == ESRCH;
	client_say(is_gone ? CONTROL_WARNING : CONTROL_FAILURE, "process %d is not recorded: %s", pid,
		   is_gone ? "it ended before its recording could begin" : err.text);
	process_tree_refuse(tree, greeting, ATTACH_NO_MEMORY);
	cleanup_close(&recording->output_fd);
	free(recording);
	tree->first_has_ended |= is_first_process && !tree->client_reports_exit;
}

bool process_tree_handle(struct process_tree *tree, int fd)
{
	for (size_t i = 0; i < tree->processes.count; i++) {
		struct tree_process *process = &tree->processes.items[i];
		const struct fifo_reader *fifo = process->recording->fifo;
		if (fifo && fifo->fds[FIFO_EVENTS] == fd)
			futex_clear_and_wake(process->recording->job.asleep);
		else if (process->watch.fd != fd)
			continue;
		else if (has_died(process))
			end_dead_process(tree, process);
		return true;
	}
	return false;
}

void process_tree_note_exit_status(struct process_tree *tree, int wait_status)
{
	struct tree_process *first = tree->client_reports_exit ? find_running(tree, tree->first_pid) : NULL;
	if (first && wait_status == STATUS_UNKNOWN)
		end_dead_process(tree, first);
	else if (first)
		end_process(tree, first, RECORDING_DIED, wait_status);
	tree->first_has_ended = true;
	tree->client_reports_exit = false;
}

void process_tree_search_first(struct process_tree *tree)
{
	struct tree_process *first = find_running(tree, tree->first_pid);
	if (first)
		drain_job_ask_for_search(first->recording);
	else
		client_send_if_room(&(struct control_message){ .type = CONTROL_SEARCHED });
}

void process_tree_lose_client(struct process_tree *tree)
{
	struct tree_process *first = tree->client_reports_exit ? find_running(tree, tree->first_pid) : NULL;
	if (first)
		process_tree_watch(tree, first->watch.fd);
	else
		tree->first_has_ended = true;
	tree->client_reports_exit = false;
}

void process_tree_look_for_ends(struct process_tree *tree)
{
	for (size_t i = 0; i < tree->processes.count; i++)
		if (tree->processes.items[i].watch.is_timer && has_died(&tree->processes.items[i]))
			end_dead_process(tree, &tree->processes.items[i]);
}

void process_tree_detach(struct process_tree *tree)
{
	for (size_t i = 0; i < tree->processes.count; i++) {
		struct tree_process *process = &tree->processes.items[i];
		if (process->watch.fd >= 0 && has_died(process))
			end_dead_process(tree, process);
		end_process(tree, process, RECORDING_DETACHED, STATUS_UNKNOWN);
	}
	tree->detached = tree->first_has_ended = true;
}

static struct control_message describe(enum control_type type, const struct recording *recording)
{
	struct control_message message = { type, .pid = recording->pid, .is_first = recording->is_first };
	memcpy(message.program, recording->program, sizeof message.program);
	return message;
}

/* The first process comes first, and the others follow by falling peak. */
static int compare_results(const void *left, const void *right)
{
	const struct control_message *a = left, *b = right;
	if (a->is_first != b->is_first)
		return b->is_first - a->is_first;
	return (a->totals.peak_bytes < b->totals.peak_bytes) - (a->totals.peak_bytes > b->totals.peak_bytes);
}

static void keep_result(struct process_tree *tree, const struct tree_process *process)
{
	const struct recording *recording = process->recording;
	const struct control_settings *settings = &tree->run->settings;
	const char *path = recording->is_first || settings->rotate_ms ? settings->output_path : process->moved_path ?: recording->path;
	if (!path || !recording->has_writer)
		return;
	struct control_message *result = ARRAY_APPEND(&tree->results);
	*result = describe(CONTROL_RESULT, recording);
	result->totals = recording->totals;
	snprintf(result->text, sizeof result->text, "%s", path);
	qsort(tree->results.items, tree->results.count, sizeof *result, compare_results);
	tree->results.count = MIN(tree->results.count, KEPT_RESULTS);
	tree->result_count++;
	if (!recording->is_first) {
		tree->lost_in_children.lost_bytes += recording->totals.lost_bytes;
		tree->lost_in_children.lost_blocks += recording->totals.lost_blocks;
		tree->lost_in_children.may_be_suppressed |= recording->totals.may_be_suppressed;
	}
}

void process_tree_collect(struct process_tree *tree)
{
	for (size_t i = tree->processes.count; i-- > 0;) {
		struct tree_process *process = &tree->processes.items[i];
		struct recording *recording = process->recording;
		if (!recording->finished)
			continue;
		/* A recording that has failed finishes while its process lives. That ends an attach, but after a launch
		 * we go on until heaptrack reports the exit. */
		end_process(tree, process, tree->client_reports_exit ? RECORDING_REPLACED : RECORDING_DETACHED, 0);
		if (recording->is_first)
			output_files_note_first_closed(&tree->run->files);
		keep_result(tree, process);
		tree->children_started += recording->children_started;
		tree->last_child_ms = MAX(tree->last_child_ms, recording->last_child_ms);
		*ARRAY_APPEND(&tree->collected) = recording;
		free(process->moved_path);
		*process = tree->processes.items[--tree->processes.count];
	}
}

void process_tree_free_collected(struct process_tree *tree)
{
	while (tree->collected.count)
		drain_job_destroy(tree->collected.items[--tree->collected.count]);
}

bool process_tree_is_finishing(const struct process_tree *tree)
{
	for (size_t i = 0; i < tree->processes.count; i++)
		if (tree->processes.items[i].watch.fd < 0)
			return true;
	return false;
}

/* How many children the recorded processes have started that have not greeted us. */
static int64_t absent_children(const struct process_tree *tree)
{
	int64_t started = tree->children_started;
	for (size_t i = 0; i < tree->processes.count; i++)
		started += tree->processes.items[i].recording->children_started;
	return started - tree->children_joined;
}

uint64_t process_tree_child_wait_ms(const struct process_tree *tree)
{
	uint64_t now_ms = monotonic_ms(), until_ms = tree->last_child_ms + CHILD_WAIT_MS;
	return !tree->detached && absent_children(tree) > 0 && until_ms > now_ms ? until_ms - now_ms : 0;
}

void process_tree_report(struct process_tree *tree)
{
	AUTO_FREE char *many = must_format("%lld child processes are", (long long)absent_children(tree));
	if (!tree->processes.count && absent_children(tree) > 0)
		client_say(CONTROL_WARNING, "%s not recorded: %s may be setuid or sandboxed, %sor have %s",
			   absent_children(tree) == 1 ? "1 child process is" : many,
			   absent_children(tree) == 1 ? "it" : "they",
			   tree->run->settings.session_id[SESSION_TRANSPORT_AT] == SESSION_SHARED
				   ? ""
				   : "run as a user who cannot reach the FIFO, ",
			   tree->detached ? "started as the recording ended" : "ended early");
	for (size_t i = 0; i < tree->results.count; i++)
		control_send(CONTROL_FD, &tree->results.items[i]);
	for (size_t i = 0; i < tree->processes.count; i++) {
		struct control_message running = describe(CONTROL_STILL_RUNNING, tree->processes.items[i].recording);
		control_send(CONTROL_FD, &running);
	}
	struct control_message done = { CONTROL_DONE, .recording_count = tree->result_count,
					.totals = tree->lost_in_children };
	control_send(CONTROL_FD, &done);
}
