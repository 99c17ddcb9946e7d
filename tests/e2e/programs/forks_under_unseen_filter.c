/* Forks under a seccomp filter that kills for tgkill, and that no hook has seen. Right answer: the child leaks 300
 * bytes in in_child. */
#define _GNU_SOURCE
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "call_filter.h"
#include "sites.h"

LEAKS(in_child, 300)

int main(void)
{
	REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	REQUIRE(install_unseen(CALL_FILTER(SYS_tgkill, SECCOMP_RET_KILL_PROCESS)) == 0);
	if (fork() == 0) {
		in_child();
		return 0;
	}
	int status;
	REQUIRE(wait(&status) > 0 && status == 0);
	return 0;
}
