#include "common/process/remote/seccomp_check.h"

#include <linux/capability.h>

#include "common/base/cleanup.h"
#include "common/base/macros.h"
#include "common/base/units.h"
#include "common/process/own_filter.h"
#include "common/process/proc_files.h"
#include "common/process/remote/attach_calls.h"
#include "common/process/remote/refusals.h"
#include "common/process/remote/transfer.h"

enum { PATIENCE_MS = 1000, RETRY_US = 2000 };

/* A thread's filters are known by their number. Threads with as many as one that was read nearly always share them. */
struct survey {
	const struct target *target;
	struct seccomp_filters *filters;
	int most_filters, most_filters_read;
	bool is_unreadable;
};

static bool can_be_stopped(const struct target *target, const struct thread_status *thread)
{
	struct thread_sleep sleep;
	return thread->state != 'D' && !thread_is_kernel_worker(thread->tid) &&
	       (!thread_sleep_read(thread->tid, &sleep) ||
		transfer_stop_effect(target, thread->tid, &sleep.call) != EFFECT_CUT_SHORT);
}

/* Known beforehand, since even stopping a thread is a risk under a filter that we cannot read. */
static bool may_read_filters(void)
{
	struct thread_status self;
	return thread_status_read(getpid(), &self) && !self.seccomp_mode && (self.capabilities >> CAP_SYS_ADMIN & 1);
}

static bool read_thread(struct survey *survey, const struct thread_status *thread, struct error *err)
{
	int count = MAX(thread->seccomp_filters, 1);
	survey->most_filters = MAX(survey->most_filters, count);
	survey->is_unreadable |= !may_read_filters();
	/* Filters that cannot kill are as a rule a container's, and no reason to stop every thread. */
	if (survey->is_unreadable ||
	    (count <= survey->most_filters_read && !seccomp_filters_may_kill(survey->filters)) ||
	    !can_be_stopped(survey->target, thread))
		return true;
	struct tracee tracee;
	if (!tracee_seize(&tracee, thread->tid))
		return check_failed_seize(thread->tid, survey->target->name, err);
	if (tracee_pause(&tracee)) {
		if (seccomp_filters_read(survey->filters, thread->tid))
			survey->most_filters_read = MAX(survey->most_filters_read, count);
		else
			survey->is_unreadable = errno != ESRCH;
	}
	transfer_complete(survey->target, &tracee);
	tracee_detach(&tracee);
	return true;
}

/* The hooks make system calls in every thread, and each may have filters of its own. */
static bool read_threads(struct survey *survey, struct error *err)
{
	AUTO(tid_list_deinit) struct tid_list list = { 0 };
	tid_list_read(&list, survey->target->pid);
	survey->most_filters = 0;
	for (size_t i = 0; i < list.tids.count; i++) {
		struct thread_status thread;
		if (thread_is_live(list.tids.items[i], &thread) && thread.seccomp_mode == SECCOMP_MODE_FILTER &&
		    (!check_thread_state(&thread, survey->target->name, err) || !read_thread(survey, &thread, err)))
			return false;
	}
	return true;
}

/* In one container or unit, all processes get the same filters. One that has added its own has more than we do. */
static bool has_our_filters(const struct survey *survey)
{
	struct stat ours, theirs;
	if (survey->most_filters != own_filter_count() || stat("/proc/self/ns/mnt", &ours) != 0)
		return false;
	/* Any thread may be ending just now, the main one too, and has no namespace then. */
	AUTO(tid_list_deinit) struct tid_list list = { 0 };
	tid_list_read(&list, survey->target->pid);
	for (size_t i = 0; i < list.tids.count; i++) {
		struct thread_status thread;
		if (thread_status_read(list.tids.items[i], &thread) &&
		    stat(proc_path(thread.tid, "ns/mnt").text, &theirs) == 0)
			return thread.seccomp_filters && ours.st_ino == theirs.st_ino;
	}
	return false;
}

static bool judge(const struct survey *survey, enum intended_calls calls, const char *remedy, struct error *err)
{
	const char *name = survey->target->name, *forbidden = NULL;
	bool is_attach = calls != CALLS_ANY, needs_fifo = calls == CALLS_OF_FIFO_ATTACH;
	if (is_attach && !survey->is_unreadable)
		forbidden = attach_calls_find(survey->filters, needs_fifo, SECCOMP_MAY_KILL);
	else if (is_attach && has_our_filters(survey) && attach_calls_pass_own_filter(needs_fifo, &forbidden))
		return true;
	bool loads_with_musl = is_attach && survey->target->modules.is_musl;
	if (loads_with_musl && !forbidden)
		forbidden = attach_calls_find_for_musl(survey->filters, SECCOMP_MAY_KILL);
	if (forbidden)
		return fail(err,
			    "%s has a seccomp filter that might kill it for %s, which heaptrack calls in it; "
			    "allow that call, or %s",
			    name, forbidden, remedy);
	const char *denied = is_attach ? attach_calls_find(survey->filters, needs_fifo, SECCOMP_DENIES) : NULL;
	if (loads_with_musl && !denied)
		denied = attach_calls_find_for_musl(survey->filters, SECCOMP_DENIES);
	if (denied)
		return fail(err,
			    "%s has a seccomp filter that forbids %s, which heaptrack needs in it; allow that call",
			    name, denied);
	if (survey->is_unreadable)
		return fail(err,
			    "%s has a seccomp filter that might kill it, and reading that takes CAP_SYS_ADMIN and no "
			    "filter on heaptrack; run as root on the host, or %s",
			    name, remedy);
	if (survey->most_filters > survey->most_filters_read)
		return fail(err,
			    "%s has a seccomp filter that might kill it, in a thread that cannot be stopped just now; "
			    "try again later, or %s",
			    name, remedy);
	return is_attach || !seccomp_filters_may_kill(survey->filters) ||
	       fail(err, "%s has a seccomp filter that might kill it for a system call that heaptrack makes in it; %s",
		    name, remedy);
}

bool seccomp_check(const struct target *target, enum intended_calls calls, const char *remedy,
		   struct seccomp_filters *filters, struct error *err)
{
	struct survey survey = { .target = target, .filters = filters };
	for (uint64_t deadline_ms = monotonic_ms() + PATIENCE_MS;; usleep(RETRY_US)) {
		if (!read_threads(&survey, err))
			return false;
		if (survey.is_unreadable || survey.most_filters <= survey.most_filters_read ||
		    monotonic_ms() > deadline_ms)
			return !remedy || judge(&survey, calls, remedy, err);
	}
}
