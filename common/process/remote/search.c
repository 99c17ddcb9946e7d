#include "common/process/remote/search.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/base/cleanup.h"
#include "common/base/macros.h"
#include "common/base/units.h"
#include "common/process/proc_files.h"
#include "common/process/remote/blocked_call.h"
#include "common/process/remote/frame_room.h"
#include "common/process/remote/loader_locks.h"
#include "common/process/remote/refusals.h"
#include "common/process/remote/return_trap.h"
#include "common/process/remote/safe_point.h"
#include "common/process/remote/transfer.h"

enum {
	SEARCH_MS = 4000,
	FORKING_THREAD_SEARCH_MS = 10,
	FORKING_THREAD_WAIT_MS = 1000,
	PROBES_BEFORE_TRAPS = 4,
	TRAP_WAIT_MS = 200,
	MIN_PAUSE_US = 50,
	MAX_PAUSE_US = 5000,
};

/* The less a thread notices of being borrowed, the sooner it is tried. */
enum rank { RANK_ASLEEP, RANK_RUNNING, RANK_TIMEOUT_RESTARTS, RANK_COUNT };

struct candidate {
	pid_t tid, inner_tid;
	enum rank rank;
};

enum outcome { OUTCOME_FOUND, OUTCOME_GO_ON, OUTCOME_FAILED };

struct search {
	const struct target *target;
	const struct search_options *options;
	struct found_thread *found;
	struct error *err;
	struct unwinder *unwinder;
	ARRAY(struct candidate) candidates;
	uint64_t start_ms, deadline_ms;
	unsigned probes, hazards[HAZARD_COUNT];
	size_t thread_count;
	pid_t forking_tid;
	struct occasion occasion;
};

/* False, with the reason counted, if the thread must be left alone for now. */
static bool rank_thread(struct search *search, pid_t tid, enum rank *rank)
{
	struct thread_sleep sleep;
	if (!thread_sleep_read(tid, &sleep)) {
		*rank = RANK_RUNNING;
		return true;
	}
	enum stop_effect effect = transfer_stop_effect(search->target, tid, &sleep.call);
	search->hazards[HAZARD_TRANSFER] += effect == EFFECT_CUT_SHORT;
	*rank = effect == EFFECT_NONE ? RANK_ASLEEP : RANK_TIMEOUT_RESTARTS;
	return effect != EFFECT_CUT_SHORT;
}

static bool list_candidates(struct search *search)
{
	AUTO(tid_list_deinit) struct tid_list list = { 0 };
	tid_list_read(&list, search->target->pid);
	search->candidates.count = 0;
	search->thread_count = 0;
	for (size_t i = 0; i < list.tids.count; i++) {
		struct thread_status status;
		if (!thread_is_live(list.tids.items[i], &status))
			continue;
		search->thread_count++;
		if (!check_thread_state(&status, search->target->name, search->err))
			return false;
		if (status.seccomp_mode == SECCOMP_MODE_STRICT)
			return fail(search->err,
				    "%s is in seccomp's strict mode, where recording would kill it; run it without",
				    search->target->name);
		struct candidate candidate = { .tid = status.tid, .inner_tid = status.inner_tid };
		if (search->options->only_tid && status.tid != search->options->only_tid)
			continue;
		/* A thread is often in this state while it forks, and is then no candidate for a moment. */
		if (status.state == 'D' && thread_has_children(status.tid) && !search->forking_tid)
			search->forking_tid = status.tid;
		if (status.state == 'D')
			search->hazards[HAZARD_UNINTERRUPTIBLE]++;
		else if (rank_thread(search, status.tid, &candidate.rank))
			*ARRAY_APPEND(&search->candidates) = candidate;
	}
	return search->thread_count || !process_has_ended(search->target->pid) ||
	       fail(search->err, "%s has ended", search->target->name);
}

static struct verdict judge(struct search *search, bool has_left_allocator)
{
	struct found_thread *found = search->found;
	struct remote_stack stack;
	found->stopped_ns = monotonic_ns();
	struct registers outer = transfer_outer_registers(search->target, &found->tracee.registers);
	unwinder_walk(search->unwinder, &outer, &stack);
	found->caller = NULL;
	for (size_t i = stack.count; i-- > 0;)
		if (stack.frames[i].module != search->target->modules.libc)
			found->caller = stack.frames[i].module;
	struct occasion occasion = search->occasion;
	occasion.has_left_allocator |= has_left_allocator;
	return safe_point_judge(search->target, &found->tracee, &found->status, &stack, occasion);
}

static enum outcome examine(struct search *search)
{
	struct tracee *tracee = &search->found->tracee;
	if (!tracee_pause(tracee) && tracee->stop == STOP_NONE) {
		error_set(search->err, "thread %d of %s does not respond; try again when it is not frozen or hung",
			  tracee->tid, search->target->name);
		return OUTCOME_FAILED;
	}
	transfer_complete(search->target, tracee);
	if (tracee->stop != STOP_PAUSED || !thread_status_read(tracee->tid, &search->found->status))
		return OUTCOME_GO_ON;
	search->probes++;
	struct verdict verdict = judge(search, false);
	if (return_place_is_known(verdict.returns_by) && search->probes > PROBES_BEFORE_TRAPS &&
	    !blocked_call_is_pending(&tracee->registers) &&
	    return_trap_run(search->target, tracee, verdict.returns_by, TRAP_WAIT_MS) &&
	    thread_status_read(tracee->tid, &search->found->status))
		verdict = judge(search, verdict.uses_allocator);
	if (!verdict.hazard && frame_room_is_missing(search->target, tracee))
		verdict.hazard = HAZARD_FULL_STACK;
	search->hazards[verdict.hazard]++;
	return verdict.hazard ? OUTCOME_GO_ON : OUTCOME_FOUND;
}

bool search_examine_again(const struct target *target, struct found_thread *found, bool is_where_it_was)
{
	struct error ignored;
	struct search search = { .target = target,
				 .found = found,
				 .err = &ignored,
				 .probes = PROBES_BEFORE_TRAPS,
				 .occasion = { .has_left_allocator = is_where_it_was, .resumes_call = true } };
	enum rank rank;
	if (found->tracee.stop == STOP_NONE && !rank_thread(&search, found->tracee.tid, &rank))
		return false;
	search.unwinder = unwinder_create(target);
	enum outcome outcome = examine(&search);
	unwinder_destroy(search.unwinder);
	return outcome == OUTCOME_FOUND;
}

/* While the loader is locked, only the holder is tried. Any other thread would have to wait for the holder, which
 * may be waiting for it. */
static bool must_wait_for_loader(struct search *search, const struct candidate *candidate)
{
	struct loader_locks locks;
	loader_locks_read(&locks, search->target);
	bool must_wait = locks.held_count > 0 && !loader_locks_held_by(&locks, candidate->inner_tid);
	search->hazards[HAZARD_LOADER] += must_wait;
	return must_wait;
}

static enum outcome probe(struct search *search, const struct candidate *candidate)
{
	enum rank rank_now;
	if (thread_is_kernel_worker(candidate->tid) || must_wait_for_loader(search, candidate) ||
	    !rank_thread(search, candidate->tid, &rank_now))
		return OUTCOME_GO_ON;
	if (!tracee_seize(&search->found->tracee, candidate->tid))
		return check_failed_seize(candidate->tid, search->target->name, search->err) ? OUTCOME_GO_ON
											     : OUTCOME_FAILED;
	enum outcome outcome = examine(search);
	if (outcome != OUTCOME_FOUND)
		tracee_detach(&search->found->tracee);
	return outcome;
}

static bool has_reaped_children(pid_t pid)
{
	AUTO(buffer_deinit) struct buffer stat = { 0 };
	return proc_read(pid, "stat", &stat) && atol(proc_stat_field(&stat, PROC_STAT_CHILDREN_FAULTS)) != 0;
}

/* The kernel does not drop an ignored signal that is meant for a traced thread, but wakes another thread for it. So the
 * end of a child must be no surprise to the others: the program handles SIGCHLD, or their calls resume by themselves.
 */
static bool others_can_bear_child_signal(const struct search *search)
{
	AUTO(tid_list_deinit) struct tid_list list = { 0 };
	tid_list_read(&list, search->target->pid);
	for (size_t i = 0; i < list.tids.count; i++) {
		struct thread_status status;
		struct thread_sleep sleep;
		if (list.tids.items[i] != search->forking_tid && thread_is_live(list.tids.items[i], &status) &&
		    !((status.caught_signals | status.blocked_signals) & SIGNAL_BIT(SIGCHLD)) &&
		    !(thread_sleep_read(status.tid, &sleep) && blocked_call_resumes_by_itself(sleep.call.number)))
			return false;
	}
	return true;
}

/* A child that is forked during our dlopen inherits a loader in the middle of a change. Most programs fork from one
 * thread, and while we borrow that one it cannot. Returns false to look again before any thread is tried. */
static bool prefer_forking_thread(struct search *search)
{
	uint64_t elapsed_ms = monotonic_ms() - search->start_ms;
	if (!search->options->loads_library || search->thread_count < 2 || elapsed_ms > FORKING_THREAD_WAIT_MS)
		return true;
	for (size_t i = 0; i < search->candidates.count && !search->forking_tid; i++)
		if (thread_has_children(search->candidates.items[i].tid))
			search->forking_tid = search->candidates.items[i].tid;
	if (!search->forking_tid)
		return elapsed_ms > FORKING_THREAD_SEARCH_MS || !has_reaped_children(search->target->pid);
	if (!others_can_bear_child_signal(search))
		return elapsed_ms > FORKING_THREAD_SEARCH_MS;
	size_t kept = 0;
	for (size_t i = 0; i < search->candidates.count; i++)
		if (search->candidates.items[i].tid == search->forking_tid)
			search->candidates.items[kept++] = search->candidates.items[i];
	search->candidates.count = kept;
	return true;
}

static enum outcome probe_all(struct search *search)
{
	if (!target_check_same_program(search->target, search->err) || !list_candidates(search))
		return OUTCOME_FAILED;
	if (!prefer_forking_thread(search))
		return OUTCOME_GO_ON;
	for (enum rank rank = 0; rank < RANK_COUNT; rank++)
		for (size_t i = 0; i < search->candidates.count && monotonic_ms() < search->deadline_ms; i++) {
			const struct candidate *candidate = &search->candidates.items[i];
			enum outcome outcome = candidate->rank == rank ? probe(search, candidate) : OUTCOME_GO_ON;
			if (outcome != OUTCOME_GO_ON)
				return outcome;
		}
	return OUTCOME_GO_ON;
}

static void give_up(const struct search *search)
{
	enum hazard commonest = HAZARD_NONE;
	for (enum hazard hazard = 0; hazard < HAZARD_COUNT; hazard++)
		if (search->hazards[hazard] > search->hazards[commonest])
			commonest = hazard;
	error_set(search->err,
		  "%s came to no safe point within %s: its threads were %s. It is unchanged; try again later, "
		  "or start it under heaptrack",
		  search->target->name, format_duration(search->deadline_ms - search->start_ms).text,
		  hazard_describe(commonest));
}

bool search_safe_thread(const struct target *target, const struct search_options *options, struct found_thread *found,
			struct error *err)
{
	struct search search = { .target = target, .options = options, .found = found, .err = err };
	found->filters = (struct seccomp_filters){ 0 };
	if (!seccomp_check(target, options->calls, options->seccomp_remedy, &found->filters, err)) {
		seccomp_filters_deinit(&found->filters);
		return false;
	}
	search.unwinder = unwinder_create(target);
	search.start_ms = monotonic_ms();
	search.deadline_ms = search.start_ms + (options->wait_ms ? options->wait_ms : SEARCH_MS);
	enum outcome outcome;
	for (unsigned pause_us = MIN_PAUSE_US; (outcome = probe_all(&search)) == OUTCOME_GO_ON;) {
		if (monotonic_ms() >= search.deadline_ms) {
			give_up(&search);
			break;
		}
		usleep(pause_us);
		pause_us = MIN(pause_us + pause_us / 8, MAX_PAUSE_US);
	}
	unwinder_destroy(search.unwinder);
	free(search.candidates.items);
	if (outcome != OUTCOME_FOUND)
		seccomp_filters_deinit(&found->filters);
	return outcome == OUTCOME_FOUND;
}
