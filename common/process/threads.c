#include "common/process/threads.h"

#include <inttypes.h>
#include <string.h>
#include <sys/xattr.h>

#include "common/base/cleanup.h"
#include "common/process/proc_files.h"

enum { KERNEL_FLAG_IO_WORKER = 0x10 };

static FILE *open_entry(pid_t tid, const char *name)
{
	char path[128];
	snprintf(path, sizeof path, "/proc/%d/task/%d/%s", tid, tid, name);
	return fopen(path, "re");
}

bool tid_list_read(struct tid_list *list, pid_t pid)
{
	list->tids.count = 0;
	AUTO_CLOSEDIR DIR *folder = opendir(proc_path(pid, "task").text);
	if (!folder)
		return false;
	for (const struct dirent *entry; (entry = readdir(folder));)
		if (entry->d_name[0] != '.')
			*ARRAY_APPEND(&list->tids) = atoi(entry->d_name);
	return true;
}

void tid_list_deinit(struct tid_list *list)
{
	free(list->tids.items);
}

static void take_status_field(struct thread_status *status, const char *key, const char *value)
{
	if (strcmp(key, "Name") == 0)
		snprintf(status->name, sizeof status->name, "%.*s", (int)strcspn(value, "\n"), value);
	else if (strcmp(key, "State") == 0)
		status->state = value[0];
	else if (strcmp(key, "Tgid") == 0)
		status->process = atoi(value);
	else if (strcmp(key, "TracerPid") == 0)
		status->tracer = atoi(value);
	else if (strcmp(key, "NSpid") == 0)
		status->inner_tid = atoi(strrchr(value, '\t') ? strrchr(value, '\t') : value);
	else if (strcmp(key, "Uid") == 0)
		sscanf(value, "%u %u %u", &status->uids[0], &status->uids[1], &status->uids[2]);
	else if (strcmp(key, "Threads") == 0)
		status->thread_count = atoi(value);
	else if (strcmp(key, "VmSize") == 0)
		status->has_memory = true;
	else if (strcmp(key, "VmLck") == 0)
		status->has_locked_memory = strtoull(value, NULL, 10) != 0;
	else if (strcmp(key, "SigPnd") == 0 || strcmp(key, "ShdPnd") == 0)
		status->pending_signals |= strtoull(value, NULL, 16);
	else if (strcmp(key, "SigBlk") == 0)
		status->blocked_signals = strtoull(value, NULL, 16);
	else if (strcmp(key, "SigCgt") == 0)
		status->caught_signals = strtoull(value, NULL, 16);
	else if (strcmp(key, "SigIgn") == 0)
		status->ignored_signals = strtoull(value, NULL, 16);
	else if (strcmp(key, "CapEff") == 0)
		status->capabilities = strtoull(value, NULL, 16);
	else if (strcmp(key, "voluntary_ctxt_switches") == 0)
		status->voluntary_switches = strtoull(value, NULL, 10);
	else if (strcmp(key, "Seccomp") == 0)
		status->seccomp_mode = atoi(value);
	else if (strcmp(key, "Seccomp_filters") == 0)
		status->seccomp_filters = atoi(value);
	else if (strcmp(key, "x86_Thread_features") == 0)
		status->has_shadow_stack = strstr(value, "shstk");
}

bool thread_status_read(pid_t tid, struct thread_status *status)
{
	*status = (struct thread_status){ .tid = tid, .inner_tid = tid };
	AUTO_FCLOSE FILE *file = open_entry(tid, "status");
	AUTO_FREE char *line = NULL;
	for (size_t capacity = 0; file && getline(&line, &capacity, file) > 0;) {
		char *colon = strchr(line, ':');
		if (!colon || colon[1] != '\t')
			continue;
		*colon = '\0';
		take_status_field(status, line, colon + 2);
	}
	return status->state != 0;
}

bool thread_is_live(pid_t tid, struct thread_status *status)
{
	return thread_status_read(tid, status) && status->has_memory;
}

static bool looks_ended(pid_t pid)
{
	struct thread_status first;
	return !thread_is_live(pid, &first) && first.thread_count <= 1;
}

bool process_has_ended(pid_t pid)
{
	if (!looks_ended(pid))
		return false;
	/* That reading may have been of a first thread whose id another took meanwhile, by calling exec. */
	return looks_ended(pid);
}

bool thread_sleep_read(pid_t tid, struct thread_sleep *sleep)
{
	*sleep = (struct thread_sleep){ .call.number = -1 };
	AUTO_FCLOSE FILE *file = open_entry(tid, "syscall");
	if (!file || fscanf(file, "%ld", &sleep->call.number) != 1 || sleep->call.number < 0)
		return false;
	for (int i = 0; i < 6; i++)
		if (fscanf(file, "%" SCNx64, &sleep->call.arguments[i]) != 1)
			return false;
	return fscanf(file, "%" SCNx64 " %" SCNx64, &sleep->stack_pointer, &sleep->program_counter) == 2;
}

bool thread_is_kernel_worker(pid_t tid)
{
	/* The thread's own file: that of the process would be summed over all its threads. */
	AUTO_FREE char *name = must_format("task/%d/stat", tid);
	AUTO(buffer_deinit) struct buffer stat = { 0 };
	return proc_read(tid, name, &stat) &&
	       (strtoul(proc_stat_field(&stat, PROC_STAT_FLAGS), NULL, 10) & KERNEL_FLAG_IO_WORKER);
}

static struct proc_path fd_path(pid_t tid, const char *folder, int fd)
{
	char name[32];
	snprintf(name, sizeof name, "%s/%d", folder, fd);
	return proc_path(tid, name);
}

bool thread_describe_fd(pid_t tid, int fd, struct open_file *file)
{
	AUTO_FCLOSE FILE *info = fopen(fd_path(tid, "fdinfo", fd).text, "re");
	return info && fscanf(info, "pos: %*d flags: %o", &file->flags) == 1 &&
	       stat(fd_path(tid, "fd", fd).text, &file->status) == 0;
}

bool thread_fd_is_stream_socket(pid_t tid, int fd)
{
	char protocol[32] = "";
	getxattr(fd_path(tid, "fd", fd).text, "system.sockprotoname", protocol, sizeof protocol - 1);
	return strstr(protocol, "TCP") || strcmp(protocol, "UNIX-STREAM") == 0;
}

bool thread_has_children(pid_t tid)
{
	AUTO_FCLOSE FILE *file = open_entry(tid, "children");
	return file && fgetc(file) != EOF;
}
