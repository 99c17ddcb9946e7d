/* Usage: outlives_collector none|seen|by-number|unseen. Installs a filter that kills for membarrier, through libc or
 * behind its back, and prints READY. Two threads allocate until the file `stop` appears, and a while longer. It then
 * prints whether heaptrack's buffers are still mapped. */
#define _GNU_SOURCE
#include <pthread.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "call_filter.h"
#include "sites.h"

static void allocate(long calls)
{
	for (long i = 0; i < calls; i++)
		free(sink = malloc(i % 100));
}

static void *work(void *argument)
{
	while (access("stop", F_OK) != 0)
		allocate(10000);
	allocate(1000000);
	return argument;
}

static int has_buffers(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[512];
	int found = 0;
	while (fgets(line, sizeof line, maps))
		found |= strstr(line, "memfd:heaptrack") != NULL;
	fclose(maps);
	return found;
}

int main(int argc, char **argv)
{
	const struct sock_fprog *program = CALL_FILTER(SYS_membarrier, SECCOMP_RET_KILL_PROCESS);
	REQUIRE(argc == 2 && has_buffers() && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	if (strcmp(argv[1], "seen") == 0)
		REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, program) == 0);
	if (strcmp(argv[1], "by-number") == 0)
		REQUIRE(syscall(SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, program) == 0);
	if (strcmp(argv[1], "unseen") == 0)
		REQUIRE(install_unseen(program) == 0);
	pthread_t thread;
	REQUIRE(pthread_create(&thread, NULL, work, NULL) == 0);
	setlinebuf(stdout);
	puts("READY");
	work(NULL);
	REQUIRE(pthread_join(thread, NULL) == 0);
	puts(has_buffers() ? "mapped" : "unmapped");
	return 0;
}
