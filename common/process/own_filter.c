#include "common/process/own_filter.h"

#include <linux/filter.h>
#include <string.h>
#include <sys/wait.h>

#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/macros.h"

/* Shared with the child. */
struct trial {
	const char *volatile call_in_progress;
	volatile bool has_survived;
};

static int status_number(const struct buffer *status, const char *key)
{
	const char *line = strstr(status->bytes, key);
	return line ? (int)strtol(line + strlen(key), NULL, 10) : 0;
}

int own_filter_count(void)
{
	AUTO(buffer_deinit) struct buffer status = { 0 };
	if (!read_file("/proc/self/status", 1 << 20, &status))
		return 0;
	return status_number(&status, "\nSeccomp_filters:") ?: status_number(&status, "\nSeccomp:") != 0;
}

static void make_calls(const struct needed_call *const *lists, struct trial *trial)
{
	struct sock_filter fail_all_but_exit[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	trial->call_in_progress = "prctl";
	prctl(PR_GET_SECCOMP, 0, 0, 0, 0);
	trial->call_in_progress = NULL;
	/* Its death is to leave no core file. */
	prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		  &(struct sock_fprog){ ARRAY_LENGTH(fail_all_but_exit), fail_all_but_exit }, 0, 0) != 0)
		return;
	for (; *lists; lists++) {
		FOR_EACH_CALL (call, *lists) {
			trial->call_in_progress = call->name;
			syscall(call->number, needed_call_example(call, 0), needed_call_example(call, 1),
				needed_call_example(call, 2), needed_call_example(call, 3),
				needed_call_example(call, 4), needed_call_example(call, 5));
		}
	}
	trial->call_in_progress = NULL;
	trial->has_survived = true;
}

bool own_filter_allows(const struct needed_call *const *lists, const char **forbidden)
{
	*forbidden = NULL;
	if (!own_filter_count())
		return true;
	struct trial *trial = mmap(NULL, sizeof *trial, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (trial == MAP_FAILED)
		return false;
	/* Unlike fork, this sends no SIGCHLD, which a program that takes our place would find waiting. */
	pid_t child = (pid_t)syscall(SYS_clone, 0, 0, 0, 0, 0);
	if (child == 0) {
		make_calls(lists, trial);
		syscall(SYS_exit_group, 0);
	}
	if (child > 0)
		TEMP_FAILURE_RETRY(waitpid(child, NULL, __WALL));
	*forbidden = trial->call_in_progress;
	bool has_survived = trial->has_survived;
	munmap(trial, sizeof *trial);
	return has_survived;
}
