/* Usage: bare_children HOW. Clears its environment and runs itself by that function. in_child leaks 1 block of 123
 * bytes. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sites.h"

LEAKS(in_child, 123)

int main(int argc, char **argv)
{
	char *arguments[] = { argv[0], NULL }, *environment[] = { "KEPT=1", NULL };
	int status = 1;
	pid_t pid;
	if (argc == 1) {
		in_child();
		return !getenv("KEPT");
	}
	clearenv();
	putenv(environment[0]);
	if (strcmp(argv[1], "system") == 0)
		return system(argv[0]) != 0;
	if (strcmp(argv[1], "popen") == 0)
		return pclose(popen(argv[0], "r")) != 0;
	if (strcmp(argv[1], "posix_spawnp") == 0)
		return posix_spawnp(&pid, argv[0], NULL, NULL, arguments, environment) || wait(&status) != pid ||
		       status;
	REQUIRE(execl("/no/such/program", "program", NULL) == -1);
	if (strcmp(argv[1], "execle") == 0)
		execle(argv[0], argv[0], NULL, environment);
	if (strcmp(argv[1], "execvp") == 0)
		execvp(argv[0], arguments);
	if (strcmp(argv[1], "fexecve") == 0)
		fexecve(open(argv[0], O_RDONLY), arguments, environment);
	return 1;
}
