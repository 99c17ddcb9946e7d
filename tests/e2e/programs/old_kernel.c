/* Usage: old_kernel absent|denied|deadly PROGRAM [ARGUMENT]...
 * Runs a program under a seccomp filter that takes away what Linux has gained since 4.18. The newer system calls fail
 * as on that kernel, or with EPERM as under an old container runtime, or they kill as under an old systemd. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	FIRST_NEW_CALL = 424,
	CLONE3_CALL = 435,
	FIRST_NEW_ADVICE = 20,
	FIRST_NEW_PTRACE_REQUEST = 0x420e,
	FIRST_NEW_MREMAP_FLAG = 4,
	FIRST_NEW_MEMBARRIER_COMMAND = 1 << 7,
	FIRST_NEW_MEMFD_FLAG = 8,
	FIRST_NEW_WAITID_TYPE = 3,
	PAGEMAP_SCAN_REQUEST = 0xc0606610,
	PROCMAP_QUERY_REQUEST = 0xc0686611,
};

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define FAIL_IF(call, argument, comparison, value, error) \
	LOAD(nr), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 3), LOAD(args[argument]), \
		BPF_JUMP(BPF_JMP | (comparison) | BPF_K, value, 0, 1), RETURN(SECCOMP_RET_ERRNO | (error))

int main(int argc, char **argv)
{
	if (argc < 3)
		return 2;
	unsigned action = strcmp(argv[1], "deadly") == 0   ? SECCOMP_RET_KILL_PROCESS
			  : strcmp(argv[1], "denied") == 0 ? SECCOMP_RET_ERRNO | EPERM
							   : SECCOMP_RET_ERRNO | ENOSYS;
	struct sock_filter code[] = {
		FAIL_IF(madvise, 2, BPF_JGE, FIRST_NEW_ADVICE, EINVAL),
		FAIL_IF(ptrace, 0, BPF_JGE, FIRST_NEW_PTRACE_REQUEST, EIO),
		FAIL_IF(mremap, 3, BPF_JGE, FIRST_NEW_MREMAP_FLAG, EINVAL),
		FAIL_IF(membarrier, 0, BPF_JGE, FIRST_NEW_MEMBARRIER_COMMAND, EINVAL),
		FAIL_IF(memfd_create, 1, BPF_JGE, FIRST_NEW_MEMFD_FLAG, EINVAL),
		FAIL_IF(waitid, 0, BPF_JGE, FIRST_NEW_WAITID_TYPE, EINVAL),
		FAIL_IF(ioctl, 1, BPF_JEQ, PAGEMAP_SCAN_REQUEST, ENOTTY),
		FAIL_IF(ioctl, 1, BPF_JEQ, PROCMAP_QUERY_REQUEST, ENOTTY),
		LOAD(nr),
		/* With any other answer, glibc 2.34 and later can start no thread. */
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, CLONE3_CALL, 0, 1),
		RETURN(SECCOMP_RET_ERRNO | ENOSYS),
		BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, FIRST_NEW_CALL, 0, 1),
		RETURN(action),
		RETURN(SECCOMP_RET_ALLOW),
	};
	/* Root does without this, so that setuid programs keep working. */
	if (geteuid() != 0)
		prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ sizeof code / sizeof *code, code }) == 0)
		execvp(argv[2], argv + 2);
	perror("old_kernel");
	return 127;
}
