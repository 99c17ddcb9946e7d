// build: -Wl,--no-eh-frame-hdr
/* Usage: forbids_a_call nofile|openat|mmap|mincore [PROGRAM]. Gives up all descriptors, as the sandbox of sshd does,
 * or asks to be killed for a system call. Then it runs the program or allocates. libunwind looks for this file on disk,
 * since its tables have no header. Right answer: confined has 20000 calls and leaks nothing. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sites.h"

OWN_FRAME void confined(void)
{
	for (int i = 0; i < 20000; i++)
		free(sink = malloc(10));
}

static void forbid(unsigned number)
{
	struct sock_filter code[] = { BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
				      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 1, 0),
				      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
				      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS) };
	REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 4, code }) == 0);
}

int main(int argc, char **argv)
{
	REQUIRE(argc > 1);
	free(sink = malloc(1));
	if (strcmp(argv[1], "nofile") == 0)
		REQUIRE(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, 0 }) == 0);
	else
		forbid(strcmp(argv[1], "openat") == 0 ? SYS_openat
		       : strcmp(argv[1], "mmap") == 0 ? SYS_mmap
						      : SYS_mincore);
	if (argc > 2)
		return execv(argv[2], argv + 2);
	confined();
	return 0;
}
