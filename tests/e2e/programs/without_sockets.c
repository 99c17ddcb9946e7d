/* Usage: without_sockets deny|kill PROGRAM [ARGUMENT]... Runs a program under a filter that forbids socket() and
 * memfd_create(). */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sites.h"

int main(int argc, char **argv)
{
	REQUIRE(argc > 2);
	unsigned verdict = strcmp(argv[1], "kill") == 0 ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_ERRNO | EPERM;
	struct sock_filter code[] = { BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
				      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_socket, 2, 0),
				      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_memfd_create, 1, 0),
				      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
				      BPF_STMT(BPF_RET | BPF_K, verdict) };
	REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 5, code }) == 0);
	return execv(argv[2], argv + 2);
}
