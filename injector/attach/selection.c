#include "injector/attach/selection.h"

#include <fnmatch.h>
#include <linux/kcmp.h>
#include <string.h>
#include <sys/syscall.h>

#include "common/base/cleanup.h"
#include "common/base/escape.h"
#include "common/process/live_thread.h"
#include "common/process/proc_files.h"
#include "common/process/threads.h"
#include "injector/attach/cgroup.h"

enum { KERNEL_FLAG_KERNEL_THREAD = 0x200000, NAMED_IN_MESSAGE = 3 };

struct process {
	pid_t pid, parent;
	uint64_t start_ticks;
	bool is_ours, is_chosen, is_member;
};

struct process_table {
	ARRAY(struct process) all; /* By pid, once sorted. */
};

static void process_table_deinit(struct process_table *table)
{
	free(table->all.items);
}

static bool read_process(pid_t pid, struct process *process)
{
	AUTO(buffer_deinit) struct buffer stat = { 0 };
	if (pid <= 0 || !proc_read(pid, "stat", &stat) ||
	    (strtoul(proc_stat_field(&stat, PROC_STAT_FLAGS), NULL, 10) & KERNEL_FLAG_KERNEL_THREAD))
		return false;
	*process = (struct process){ pid, (pid_t)strtol(proc_stat_field(&stat, PROC_STAT_PARENT), NULL, 10),
				     .start_ticks = strtoull(proc_stat_field(&stat, PROC_STAT_START_TICKS), NULL, 10) };
	process->is_ours = pid == getpid() || process->parent == getpid() ||
			   fnmatch("+([0-9]) (@(heaptrack|heaptrack-@(colle|names|expor|inter)|signal-witness)) *",
				   stat.bytes, FNM_EXTMATCH) == 0;
	return true;
}

static int compare_pids(const void *left, const void *right)
{
	return ((const struct process *)left)->pid - ((const struct process *)right)->pid;
}

static int compare_ages(const void *left, const void *right)
{
	const struct process *a = left, *b = right;
	return (a->start_ticks > b->start_ticks) - (a->start_ticks < b->start_ticks) ?: compare_pids(a, b);
}

static struct process *find_process(const struct process_table *table, pid_t pid)
{
	size_t at = ARRAY_PARTITION_POINT(&table->all, item->pid < pid);
	return at < table->all.count && table->all.items[at].pid == pid ? &table->all.items[at] : NULL;
}

static void add_process(struct process_table *table, pid_t pid)
{
	struct process process;
	if (read_process(pid, &process))
		*ARRAY_APPEND(&table->all) = process;
}

/* The kernel's own lists of children can skip one while another ends, so every process is asked for its parent. */
static void read_all_processes(struct process_table *table)
{
	AUTO_CLOSEDIR DIR *proc = opendir("/proc");
	for (const struct dirent *entry; proc && (entry = readdir(proc));)
		add_process(table, (pid_t)strtol(entry->d_name, NULL, 10));
	ARRAY_SORT(&table->all, compare_pids);
}

static void choose_descendants(const struct process_table *table)
{
	for (bool changed = true; changed;) {
		changed = false;
		for (size_t i = 0; i < table->all.count; i++) {
			struct process *process = &table->all.items[i];
			const struct process *parent = find_process(table, process->parent);
			if (!process->is_chosen && parent && parent->is_chosen)
				changed = process->is_chosen = true;
		}
	}
}

static bool choose_member(const struct process_table *table, const struct member *member)
{
	struct process *process = find_process(table, member->pid);
	if (!process || process->start_ticks != member->start_ticks)
		return false;
	return process->is_chosen = process->is_member = true;
}

static void read_candidates(const struct selection *selection, struct process_table *table)
{
	struct pid_list grouped = { 0 };
	for (size_t i = 0; i < selection->cgroups.count; i++)
		cgroup_list(selection->cgroups.items[i], &grouped);
	if (selection->takes_descendants) {
		read_all_processes(table);
	} else {
		for (size_t i = 0; i < grouped.pids.count; i++)
			add_process(table, grouped.pids.items[i]);
		for (size_t i = 0; i < selection->members.count; i++)
			add_process(table, selection->members.items[i].pid);
		ARRAY_SORT(&table->all, compare_pids);
	}
	/* Of a process that is in the table twice, only the first entry is ever chosen. */
	for (size_t i = 0; i < grouped.pids.count; i++) {
		struct process *process = find_process(table, grouped.pids.items[i]);
		if (process)
			process->is_chosen = true;
	}
	free(grouped.pids.items);
}

void selection_scan(struct selection *selection, uint64_t due_ms)
{
	AUTO(process_table_deinit) struct process_table table = { 0 };
	read_candidates(selection, &table);
	size_t kept = 0;
	for (size_t i = 0; i < selection->members.count; i++) {
		const struct member *member = &selection->members.items[i];
		if (choose_member(&table, member) || member->state == MEMBER_ATTACHING ||
		    (member->is_named && member->state == MEMBER_WAITING))
			selection->members.items[kept++] = *member;
	}
	selection->members.count = kept;
	if (selection->takes_descendants)
		choose_descendants(&table);
	ARRAY_SORT(&table.all, compare_ages);
	for (size_t i = 0; i < table.all.count; i++) {
		const struct process *process = &table.all.items[i];
		if (process->is_chosen && !process->is_member && !process->is_ours &&
		    !selection_find(selection, process->pid))
			*ARRAY_APPEND(&selection->members) = (struct member){ process->pid, process->parent,
									      process->start_ticks, .due_ms = due_ms };
	}
}

struct member *selection_find(const struct selection *selection, pid_t pid)
{
	for (size_t i = 0; i < selection->members.count; i++)
		if (selection->members.items[i].pid == pid)
			return &selection->members.items[i];
	return NULL;
}

/* An id that names nothing stays, to be refused in its turn. */
static void add_named(struct selection *selection, pid_t id)
{
	struct thread_status status;
	struct process process = { .pid = thread_status_read(id, &status) ? status.process : id };
	read_process(process.pid, &process);
	if (!selection_find(selection, process.pid))
		*ARRAY_APPEND(&selection->members) =
			(struct member){ process.pid, process.parent, process.start_ticks, .is_named = true };
}

static bool add_cgroups(struct selection *selection, const struct name_list *list,
			char *(*find)(const char *name, struct error *err), struct error *err)
{
	for (size_t i = 0; i < list->names.count; i++)
		if (!(*ARRAY_APPEND(&selection->cgroups) = find(list->names.items[i], err)))
			return false;
	return true;
}

bool selection_init(struct selection *selection, const struct options *options, struct error *err)
{
	*selection = (struct selection){ .takes_descendants = options->tree };
	for (size_t i = 0; i < options->targets.pids.count; i++)
		add_named(selection, options->targets.pids.items[i]);
	if (!add_cgroups(selection, &options->cgroups, cgroup_find, err) ||
	    !add_cgroups(selection, &options->units, cgroup_find_unit, err))
		return false;
	selection_scan(selection, 0);
	return selection->members.count ||
	       fail(err, "the control group %s has no process to record; start its service first",
		    selection->cgroups.items[0]);
}

void selection_deinit(struct selection *selection)
{
	for (size_t i = 0; i < selection->cgroups.count; i++)
		free(selection->cgroups.items[i]);
	free(selection->cgroups.items);
	free(selection->members.items);
}

bool member_has_ended(const struct member *member)
{
	struct process now;
	return !read_process(member->pid, &now) || now.start_ticks != member->start_ticks ||
	       !process_is_live(member->pid);
}

bool member_shares_memory(const struct member *member)
{
	return syscall(SYS_kcmp, member->pid, process_live_thread(member->parent), KCMP_VM, 0, 0) == 0;
}

size_t selection_describe_left_out(const struct selection *selection, struct buffer *text)
{
	AUTO(process_table_deinit) struct process_table table = { 0 };
	read_all_processes(&table);
	for (size_t i = 0; i < selection->members.count; i++)
		choose_member(&table, &selection->members.items[i]);
	choose_descendants(&table);
	size_t count = 0;
	for (size_t i = 0; i < table.all.count; i++) {
		const struct process *process = &table.all.items[i];
		struct thread_status status;
		if (!process->is_chosen || process->is_member || process->is_ours || !process_is_live(process->pid) ||
		    !thread_status_read(process->pid, &status) || count++ >= NAMED_IN_MESSAGE)
			continue;
		AUTO_FREE char *name = escape_for_terminal(status.name);
		buffer_printf(text, "%s%s (%d)", count > 1 ? ", " : "", name, process->pid);
	}
	if (count > NAMED_IN_MESSAGE)
		buffer_printf(text, " and %zu more", count - NAMED_IN_MESSAGE);
	return count;
}
