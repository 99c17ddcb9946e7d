/* Usage: exec_by_number execve|execveat PROGRAM. Runs it through syscall(), after some calls that must fail. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sites.h"

int main(int argc, char **argv)
{
	REQUIRE(argc == 3);
	REQUIRE(syscall(SYS_execve, argv[2], 8L, 8L) == -1 && errno == EFAULT);
	char *bad[] = { "A=1", (char *)8, NULL };
	REQUIRE(syscall(SYS_execve, argv[2], argv + 2, bad) == -1 && errno == EFAULT);
	REQUIRE(execve(argv[2], argv + 2, bad) == -1 && errno == EFAULT);
#ifdef __GLIBC__
	REQUIRE(fexecve(open(argv[2], O_RDONLY | O_CLOEXEC), argv + 2, NULL) == -1 && errno == EINVAL);
#endif
	REQUIRE(syscall(SYS_execveat, AT_FDCWD, "absent", argv + 2, environ, 0) == -1 && errno == ENOENT);
	if (strcmp(argv[1], "execve") == 0)
		syscall(SYS_execve, argv[2], argv + 2, environ);
	else
		syscall(SYS_execveat, open(argv[2], O_RDONLY | O_CLOEXEC), "", argv + 2, environ, AT_EMPTY_PATH);
	return 127;
}
