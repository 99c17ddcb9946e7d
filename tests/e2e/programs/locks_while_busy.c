/* Usage: locks_while_busy [late].
 * Locks all its memory under a limit that only it fits, without changing user, while another thread allocates.
 * Right answer: before 1 call / 0 leaked, after 1 / 200, and busy as many calls as it prints. */
#include <linux/capability.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sites.h"

static _Atomic int done;
static _Atomic long calls;

LEAKS(before, 100)
LEAKS(after, 200)

OWN_FRAME void *busy(void *unused)
{
	for (; !done; calls++)
		free(sink = realloc(sink = malloc(10), 2000));
	return unused;
}

int main(int argc, char **argv)
{
	(void)argv;
	pthread_t thread;
	pthread_attr_t attributes;
	mallopt(M_ARENA_MAX, 1);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 64 << 10);
	/* By then the collector has had time to choose the tickets. */
	if (argc > 1)
		usleep(100000);
	before();
	REQUIRE(pthread_create(&thread, &attributes, busy, NULL) == 0);
	while (calls < 1000)
		usleep(100);
	struct __user_cap_data_struct none[2] = { 0 };
	REQUIRE(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 8 << 20, 8 << 20 }) == 0);
	REQUIRE(syscall(SYS_capset, &(struct __user_cap_header_struct){ _LINUX_CAPABILITY_VERSION_3, 0 }, none) == 0);
	REQUIRE(mlockall(MCL_CURRENT) == 0);
	free(sink);
	after();
	done = 1;
	pthread_join(thread, NULL);
	printf("%ld\n", 2 * calls);
	return 0;
}
