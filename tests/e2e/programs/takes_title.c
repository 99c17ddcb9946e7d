/* Forks a child that allocates, and then overwrites its arguments with the last one, as servers do. */
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void *volatile kept;

int main(int argc, char **argv)
{
	if (fork() != 0)
		return wait(NULL) < 0;
	kept = strdup(argv[argc - 1]);
	strncpy(argv[0], kept, strchr(argv[argc - 1], '\0') - argv[0]);
	return getchar() != EOF;
}
