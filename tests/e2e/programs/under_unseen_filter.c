/* Usage: under_unseen_filter getpid|tgkill. Installs a seccomp filter that kills for that call, and that no hook has
 * seen. Under the first it allocates, and renames itself so that the library takes its locks. Under the second, a child
 * of vfork allocates and runs a program. Right answer: confined has 20000 calls and leaks nothing. */
#define _GNU_SOURCE
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "call_filter.h"
#include "sites.h"

OWN_FRAME void confined(void)
{
	for (int i = 0; i < 20000; i++)
		free(sink = malloc(10));
}

OWN_FRAME void run_child(void)
{
	confined();
	_exit(execl("/bin/true", "true", NULL));
}

int main(int argc, char **argv)
{
	REQUIRE(argc == 2 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	if (strcmp(argv[1], "getpid") == 0) {
		REQUIRE(install_unseen(CALL_FILTER(SYS_getpid, SECCOMP_RET_KILL_PROCESS)) == 0);
		prctl(PR_SET_NAME, "confined");
		confined();
		/* The hooks of an exit do ask who is calling. */
		syscall(SYS_exit_group, 0);
	}
	REQUIRE(install_unseen(CALL_FILTER(SYS_tgkill, SECCOMP_RET_KILL_PROCESS)) == 0);
	int status;
	pid_t child = vfork();
	if (child == 0)
		run_child();
	REQUIRE(waitpid(child, &status, 0) == child && status == 0);
	return 0;
}
