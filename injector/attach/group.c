#include "injector/attach/group.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/macros.h"
#include "common/base/processors.h"
#include "common/base/units.h"
#include "injector/attach/injection.h"
#include "injector/attach/place.h"
#include "injector/command/messages.h"

enum {
	/* A worker that takes longer is waiting for its process, and needs no processor. */
	SLOW_WORKER_MS = 50,
	/* Time for a new child to join by itself, or to finish its exec. */
	SETTLING_MS = 20,
	MOST_TRIES = 10,
	/* A process that was refused may keep forking for ever. */
	MOST_GATHERING_SCANS = 50,
	WATCH_MS = 1000,
	/* With very many processes on the machine, scans grow rarer, to take no more than this share of the time. */
	WATCH_SHARE = 200,
};

#define NEVER UINT64_MAX

struct outcome {
	bool has_worked;
	bool may_retry; /* The process was between two programs. */
	uint64_t held_ns;
	struct error err;
};

static struct outcome outcome_of(const struct injection *injection, bool has_worked, struct error *err)
{
	struct outcome outcome = { has_worked, .held_ns = injection->held_ns };
	if (!has_worked) {
		target_blame_end(&injection->target, err);
		outcome.may_retry = !target_check_same_program(&injection->target, err);
		outcome.err = *err;
	}
	return outcome;
}

static void settle(struct group *group, struct member *member, const struct outcome *outcome)
{
	member->state = MEMBER_DONE;
	if (outcome->has_worked) {
		group->attached_count++;
		group->longest_hold_ns = MAX(group->longest_hold_ns, outcome->held_ns);
		return;
	}
	bool has_ended = member_has_ended(member);
	if (outcome->may_retry && !has_ended && group->session.options->is_group && ++member->tries < MOST_TRIES) {
		member->state = MEMBER_WAITING;
		member->due_ms = monotonic_ms() + SETTLING_MS * member->tries;
	} else if (member->is_named || !has_ended) {
		group->refused_count++;
		say("%s", outcome->err.text);
		if (!group->is_gathering && !group->has_noted_late_refusal)
			session_add_note(&group->session,
					 "One or more later processes were refused, and are in no figure.");
		group->has_noted_late_refusal |= !group->is_gathering;
	}
}

/* Deals with a member that is not to be attached to now. */
static bool is_passed_over(struct group *group, struct member *member)
{
	if (!member->is_named && member_has_ended(member)) {
		member->state = MEMBER_DONE;
	} else if (!member->is_named && member_shares_memory(member)) {
		struct outcome outcome = { .may_retry = true };
		error_set(&outcome.err, "process %d shares its parent's memory, and cannot be recorded on its own",
			  member->pid);
		settle(group, member, &outcome);
	} else {
		return false;
	}
	return true;
}

static bool start_session(struct session *session, const struct target *target, struct error *err)
{
	AUTO(place_deinit) struct session_place place = place_of_process(target->pid);
	struct thread_status status;
	thread_status_read(target->pid, &status);
	bool has_path = *target->program_name && !strstr(target->program_name, " (deleted)");
	return session_init(session, session->options, &place, err) &&
	       session_configure(session, target->pid, has_path ? target->program_name : status.name, err);
}

/* Returns false after a failure that any other process would meet too. */
static bool try_as_first(struct group *group, struct member *member)
{
	struct error err;
	struct session *session = &group->session;
	AUTO(injection_deinit) struct injection injection;
	bool is_fit = injection_prepare(&injection, member->pid, session->options, &err);
	bool has_session = is_fit && start_session(session, &injection.target, &err);
	struct outcome outcome =
		outcome_of(&injection, has_session && injection_run(&injection, session->id, &err), &err);
	if (is_fit && !has_session && !outcome.may_retry) {
		say("%s", err.text);
		return false;
	}
	settle(group, member, &outcome);
	if (outcome.has_worked)
		snprintf(group->first_name, sizeof group->first_name, "%s", injection.target.name);
	else if (is_fit)
		session_abandon(session);
	return true;
}

static struct member *first_waiting(const struct group *group, uint64_t due_by_ms)
{
	for (size_t i = 0; i < group->selection.members.count; i++) {
		struct member *member = &group->selection.members.items[i];
		if (member->state == MEMBER_WAITING && member->due_ms <= due_by_ms)
			return member;
	}
	return NULL;
}

static bool is_told_to_end(void)
{
	sigset_t pending;
	sigpending(&pending);
	return sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM) || sigismember(&pending, SIGHUP);
}

bool group_attach_first(struct group *group)
{
	for (struct member *member; !group->attached_count && (member = first_waiting(group, NEVER));) {
		if (member->tries)
			usleep(SETTLING_MS * 1000);
		if (is_told_to_end()) {
			say("a signal ended heaptrack before it had recorded anything");
			return false;
		}
		if (!is_passed_over(group, member) && !try_as_first(group, member))
			return false;
	}
	if (!group->attached_count && !group->refused_count)
		say("all of the processes have ended; attach to running ones");
	return group->attached_count;
}

__attribute__((noreturn)) static void run_worker(const struct session *session, pid_t pid, int outcome_fd)
{
	struct error err;
	struct injection injection;
	close(session->control_fd);
	bool has_worked = injection_prepare(&injection, pid, session->options, &err) &&
			  injection_run(&injection, session->id, &err);
	struct outcome outcome = outcome_of(&injection, has_worked, &err);
	injection_deinit(&injection);
	write_all(outcome_fd, &outcome, sizeof outcome);
	_exit(0);
}

static void finish_attach(struct group *group, struct member *member, const struct outcome *outcome)
{
	/* A child may have joined by itself meanwhile, and is then refused as being recorded already. */
	bool is_recorded = session_tell_attach(&group->session, member->pid, outcome->has_worked);
	if (outcome->has_worked || !(is_recorded || group->session.done))
		settle(group, member, outcome);
	else
		member->state = MEMBER_DONE;
	if (outcome->has_worked && group->is_gathering && group->gathering_scans < MOST_GATHERING_SCANS)
		group->scan_ms = 0;
}

static void start_worker(struct group *group, struct member *member)
{
	AUTO(place_deinit) struct session_place place = place_of_process(member->pid);
	if (session_expect(&group->session, member->pid, &place) || group->session.done) {
		member->state = MEMBER_DONE;
		return;
	}
	int ends[2] = { -1, -1 };
	pid_t worker = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
	if (worker == 0)
		run_worker(&group->session, member->pid, ends[1]);
	cleanup_close(&ends[1]);
	if (worker < 0) {
		struct outcome outcome = { .may_retry = true };
		error_set_errno(&outcome.err, "process %d is left out: cannot start a process (see ulimit -u and -n)",
				member->pid);
		cleanup_close(&ends[0]);
		finish_attach(group, member, &outcome);
		return;
	}
	member->state = MEMBER_ATTACHING;
	group->workers[group->worker_count++] = (struct group_worker){ worker, member->pid, ends[0], monotonic_ms() };
}

static struct outcome end_worker(struct group *group, struct group_worker *worker)
{
	struct outcome outcome;
	if (!read_all(worker->outcome_fd, &outcome, sizeof outcome)) {
		outcome = (struct outcome){ 0 };
		error_set(&outcome.err, "the process that heaptrack started for process %d was killed", worker->target);
	}
	close(worker->outcome_fd);
	waitpid(worker->pid, NULL, 0);
	*worker = group->workers[--group->worker_count];
	return outcome;
}

static void collect_outcomes(struct group *group)
{
	for (size_t i = group->worker_count; i-- > 0;) {
		struct group_worker *worker = &group->workers[i];
		if (poll(&(struct pollfd){ worker->outcome_fd, POLLIN, 0 }, 1, 0) <= 0)
			continue;
		struct member *member = selection_find(&group->selection, worker->target);
		struct outcome outcome = end_worker(group, worker);
		finish_attach(group, member, &outcome);
	}
}

static size_t busy_workers(const struct group *group)
{
	size_t count = 0;
	for (size_t i = 0; i < group->worker_count; i++)
		count += monotonic_ms() - group->workers[i].start_ms < SLOW_WORKER_MS;
	return count;
}

/* More workers than processors would only keep the borrowed threads waiting. */
static bool has_room_for_worker(const struct group *group)
{
	enum { FEWEST = 2, MOST = 8 };
	size_t processors = usable_processors();
	return group->worker_count < GROUP_MOST_WORKERS && busy_workers(group) < MIN(MAX(processors, FEWEST), MOST);
}

static void scan(struct group *group)
{
	const struct selection *selection = &group->selection;
	uint64_t start_ms = monotonic_ms();
	group->gathering_scans += group->is_gathering;
	/* A newcomer that lives for only a moment is not worth stopping. */
	selection_scan(&group->selection, start_ms + (group->is_gathering ? SETTLING_MS : WATCH_MS));
	bool watches =
		!group->session.options->no_children && (selection->takes_descendants || selection->cgroups.count);
	group->scan_ms = watches ? start_ms + MAX(WATCH_MS, (monotonic_ms() - start_ms) * WATCH_SHARE) : NEVER;
}

static int time_to_wait_ms(const struct group *group)
{
	uint64_t now_ms = monotonic_ms(), until_ms = group->worker_count ? now_ms + SLOW_WORKER_MS : group->scan_ms;
	for (size_t i = 0; i < group->selection.members.count && has_room_for_worker(group); i++)
		if (group->selection.members.items[i].state == MEMBER_WAITING)
			until_ms = MIN(until_ms, group->selection.members.items[i].due_ms);
	return until_ms == NEVER ? -1 : (int)MIN(MAX(until_ms, now_ms) - now_ms, INT_MAX);
}

int group_advance(struct group *group)
{
	collect_outcomes(group);
	for (struct member *member; has_room_for_worker(group) && (member = first_waiting(group, monotonic_ms()));)
		if (!is_passed_over(group, member))
			start_worker(group, member);
	bool wants_scan = group->is_gathering ? !group->scan_ms : monotonic_ms() >= group->scan_ms;
	if (wants_scan && !busy_workers(group) && !first_waiting(group, monotonic_ms()))
		scan(group);
	if (group->is_gathering && group->scan_ms && !group->worker_count && !first_waiting(group, NEVER)) {
		group->is_gathering = false;
		if (group->refused_count)
			session_add_note(&group->session,
					 "%zu of the chosen processes could not be attached to, and %s in no figure.",
					 group->refused_count, group->refused_count == 1 ? "is" : "are");
		session_tell_gathered(&group->session);
	}
	return time_to_wait_ms(group);
}

size_t group_sources(const struct group *group, struct pollfd *sources)
{
	for (size_t i = 0; i < group->worker_count; i++)
		sources[i] = (struct pollfd){ group->workers[i].outcome_fd, POLLIN, 0 };
	return group->worker_count;
}

bool group_init(struct group *group, const struct options *options, struct error *err)
{
	*group = (struct group){ .session = { options, .control_fd = -1 }, .is_gathering = true };
	return selection_init(&group->selection, options, err);
}

void group_deinit(struct group *group)
{
	while (group->worker_count)
		end_worker(group, &group->workers[0]);
	session_deinit(&group->session);
	selection_deinit(&group->selection);
}
