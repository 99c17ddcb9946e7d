/* Usage: starts_others WAY PROGRAM...  Runs each program in turn, by the function that WAY names. */
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ;

static int run(const char *way, char *program)
{
	char *arguments[] = { program, NULL }, command[4096];
	int status = -1;
	pid_t child = -1;
	snprintf(command, sizeof command, "test \"$0\" = sh && '%s' && true", program);
	if (strcmp(way, "system") == 0)
		return system(command);
	if (strcmp(way, "popen") == 0)
		return pclose(popen(command, "w"));
	if (strcmp(way, "posix_spawn") == 0)
		posix_spawn(&child, program, NULL, NULL, arguments, environ);
	else if ((child = fork()) == 0)
		_exit(execv(program, arguments));
	waitpid(child, &status, 0);
	return status;
}

int main(int argc, char **argv)
{
	for (int i = 2; i < argc; i++)
		if (run(argv[1], argv[i]) != 0)
			return 1;
	return 0;
}
