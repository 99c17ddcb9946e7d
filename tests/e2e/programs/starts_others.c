/* Usage: starts_others WAY PROGRAM...  Runs each program in turn, by the function that WAY names. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* glibc 2.28 lacks it. */
int add_change_of_folder(posix_spawn_file_actions_t *actions,
			 const char *path) __asm__("posix_spawn_file_actions_addchdir_np") __attribute__((weak));

/* No hook can see this call. */
static long execute_unseen(__attribute__((unused)) char **arguments)
{
	long result = SYS_execve;
#ifdef __x86_64__
	__asm__ volatile("syscall"
			 : "+a"(result)
			 : "D"(*arguments), "S"(arguments), "d"(environ)
			 : "rcx", "r11", "memory");
#endif
	return result;
}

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
	if (strcmp(way, "posix_spawn") == 0) {
		posix_spawn(&child, program, NULL, NULL, arguments, environ);
	} else if (strcmp(way, "spawn_in_folder") == 0) {
		posix_spawn_file_actions_t actions;
		posix_spawn_file_actions_init(&actions);
		if (add_change_of_folder)
			add_change_of_folder(&actions, "folder");
		posix_spawn(&child, program, &actions, NULL, arguments, environ);
	} else if ((child = fork()) == 0) {
		if (strcmp(way, "leave_unseen") == 0)
			syscall(SYS_exit_group, 0);
		if (strcmp(way, "assembly") == 0)
			_exit((int)execute_unseen(arguments));
		_exit(execv(program, arguments));
	}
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
