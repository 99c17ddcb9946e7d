/* Usage: fail_call LIBRARY NUMBER FIRST LAST COMMAND...
 *
 * Runs a command, and numbers the system calls with that NUMBER which the library makes in it and in its descendants.
 * Those from FIRST to LAST fail with ENOMEM. The file "calls" gets the number of each call that the library makes.
 *
 * It uses seccomp's notifications, because heaptrack needs ptrace for itself. */
#include <elf.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PAGE_BYTES = 4096 }; /* The smallest. */

#ifdef __aarch64__
static const char system_call[] = { 0x01, 0x00, 0x00, (char)0xd4 };
#else
static const char system_call[] = { 0x0f, 0x05 };
#endif

static struct sock_filter instructions[BPF_MAXINSNS];
static struct sock_fprog filter = { .filter = instructions };

static void add(struct sock_filter instruction)
{
	if (filter.len == BPF_MAXINSNS)
		errx(1, "the library makes system calls in too many places");
	instructions[filter.len++] = instruction;
}

/* The library's address is not known yet, but the places of its syscall instructions within their pages are. */
static void make_filter(const char *library)
{
	int fd = open(library, O_RDONLY | O_CLOEXEC);
	const unsigned char *file = mmap(NULL, lseek(fd, 0, SEEK_END), PROT_READ, MAP_PRIVATE, fd, 0);
	if (file == MAP_FAILED)
		err(1, "cannot read %s", library);
	add((struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, instruction_pointer)));
	add((struct sock_filter)BPF_STMT(BPF_ALU | BPF_AND | BPF_K, PAGE_BYTES - 1));
	const Elf64_Ehdr *header = (const void *)file;
	const Elf64_Phdr *segments = (const void *)(file + header->e_phoff);
	for (const Elf64_Phdr *segment = segments; segment < segments + header->e_phnum; segment++) {
		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
			continue;
		for (size_t end = segment->p_offset + sizeof system_call; end <= segment->p_offset + segment->p_filesz;
		     end++) {
			if (memcmp(file + end - sizeof system_call, system_call, sizeof system_call) != 0)
				continue;
			add((struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, end % PAGE_BYTES, 0, 1));
			add((struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF));
		}
	}
	add((struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
}

static bool is_in_library(const struct seccomp_notif *call, const char *library)
{
	char path[64], line[PAGE_BYTES];
	snprintf(path, sizeof path, "/proc/%u/maps", call->pid);
	FILE *maps = fopen(path, "re");
	bool found = false;
	while (maps && !found && fgets(line, sizeof line, maps)) {
		char *dash;
		found = strtoull(line, &dash, 16) <= call->data.instruction_pointer &&
			call->data.instruction_pointer < strtoull(dash + 1, NULL, 16) && strstr(line, library);
	}
	if (maps)
		fclose(maps);
	return found;
}

/* Linux never refuses to close a descriptor or to put a signal mask back, and nothing could make up for it. */
static bool can_fail(const struct seccomp_data *call)
{
	return call->nr != SYS_close &&
	       !(call->nr == SYS_rt_sigprocmask && call->args[0] == SIG_SETMASK && !call->args[2]);
}

/* The child shares its descriptors until it runs the command, so the parent keeps the listener. */
static pid_t start(char **command, int *listener)
{
	_Atomic int *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pid_t child = shared == MAP_FAILED ? -1 : (pid_t)syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0, 0, 0, 0);
	if (child < 0)
		err(1, "cannot start a process");
	if (child == 0) {
		prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
		*shared = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter);
		if (*shared < 0)
			err(1, "cannot install a seccomp filter");
		execv(command[0], command);
		err(1, "cannot run %s", command[0]);
	}
	while (!*shared)
		usleep(100);
	*listener = *shared;
	return child;
}

int main(int argc, char **argv)
{
	if (argc < 6)
		errx(2, "usage: fail_call LIBRARY NUMBER FIRST LAST COMMAND...");
	const char *library = argv[1];
	long number = strtol(argv[2], NULL, 10), first = strtol(argv[3], NULL, 10), last = strtol(argv[4], NULL, 10);
	int log = open("calls", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644), listener, status;
	make_filter(library);
	pid_t child = start(argv + 5, &listener);
	struct pollfd events[] = { { listener, POLLIN, 0 }, { (int)syscall(SYS_pidfd_open, child, 0), POLLIN, 0 } };
	for (long seen = 0; poll(events, 2, -1) > 0 && !events[1].revents;) {
		struct seccomp_notif call = { 0 };
		if (!(events[0].revents & POLLIN) || ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) != 0)
			continue;
		struct seccomp_notif_resp answer = { .id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE };
		if (can_fail(&call.data) && is_in_library(&call, library)) {
			seen += call.data.nr == number;
			if (call.data.nr == number && first <= seen && seen <= last)
				answer = (struct seccomp_notif_resp){ .id = call.id, .error = -ENOMEM };
			dprintf(log, "%d %s %#llx %#llx %#llx\n", call.data.nr, answer.error ? "failed" : "passed",
				call.data.args[0], call.data.args[1], call.data.args[2]);
		}
		ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
	}
	if (waitpid(child, &status, 0) != child)
		err(1, "cannot wait for %s", argv[5]);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
