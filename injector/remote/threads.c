#include "injector/remote/threads.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "common/cleanup.h"

enum { KERNEL_FLAG_IO_WORKER = 0x10 };

static FILE *open_entry(pid_t tid, const char *name)
{
	char path[128];
	snprintf(path, sizeof path, "/proc/%d/task/%d/%s", tid, tid, name);
	return fopen(path, "re");
}

void thread_list_read(struct thread_list *list, pid_t pid)
{
	char path[32];
	snprintf(path, sizeof path, "/proc/%d/task", pid);
	list->tids.count = 0;
	AUTO_CLOSEDIR DIR *folder = opendir(path);
	for (const struct dirent *entry; folder && (entry = readdir(folder));)
		if (entry->d_name[0] != '.')
			*ARRAY_APPEND(&list->tids) = atoi(entry->d_name);
}

void thread_list_deinit(struct thread_list *list)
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
	else if (strcmp(key, "VmSize") == 0)
		status->has_memory = true;
	else if (strcmp(key, "SigPnd") == 0 || strcmp(key, "ShdPnd") == 0)
		status->pending_signals |= strtoull(value, NULL, 16);
	else if (strcmp(key, "SigBlk") == 0)
		status->blocked_signals = strtoull(value, NULL, 16);
	else if (strcmp(key, "SigCgt") == 0)
		status->caught_signals = strtoull(value, NULL, 16);
	else if (strcmp(key, "CapEff") == 0)
		status->capabilities = strtoull(value, NULL, 16);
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

bool thread_sleeping_call(pid_t tid, struct system_call *call)
{
	AUTO_FCLOSE FILE *file = open_entry(tid, "syscall");
	if (!file || fscanf(file, "%ld", &call->number) != 1 || call->number < 0)
		return false;
	for (int i = 0; i < 6; i++)
		if (fscanf(file, "%" SCNx64, &call->arguments[i]) != 1)
			return false;
	return true;
}

bool thread_is_kernel_worker(pid_t tid)
{
	AUTO_FCLOSE FILE *file = open_entry(tid, "stat");
	char text[256] = "";
	if (!file || fread(text, 1, sizeof text - 1, file) == 0)
		return false;
	const char *after_name = strrchr(text, ')');
	unsigned flags = 0;
	return after_name && sscanf(after_name, ") %*c %*d %*d %*d %*d %*d %u", &flags) == 1 &&
	       (flags & KERNEL_FLAG_IO_WORKER);
}

bool thread_describe_fd(pid_t tid, int fd, mode_t *type, int *flags)
{
	char path[64];
	snprintf(path, sizeof path, "/proc/%d/fd/%d", tid, fd);
	struct stat file;
	if (stat(path, &file) != 0)
		return false;
	*type = file.st_mode;
	snprintf(path, sizeof path, "fdinfo/%d", fd);
	AUTO_FCLOSE FILE *info = open_entry(tid, path);
	return info && fscanf(info, "pos: %*d flags: %o", (unsigned *)flags) == 1;
}
