/* Usage: takes_descriptors libc|raw. Again and again closes every descriptor above 2, and puts its own file at every
 * number, while another thread allocates. Right answer: busy has as many calls as it prints, and `own` stays empty. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sites.h"

static _Atomic int done;
static _Atomic long calls;

OWN_FRAME void busy(int count)
{
	for (int i = 0; i < count; i++, calls++)
		free(sink = malloc(10));
}

static void *keep_busy(void *unused)
{
	while (!done)
		busy(100);
	return unused;
}

int main(int argc, char **argv)
{
	/* A raw call that races with a write cannot be guarded against. */
	int is_raw = strcmp(argv[argc - 1], "raw") == 0;
	pthread_t thread;
	REQUIRE(is_raw || pthread_create(&thread, NULL, keep_busy, NULL) == 0);
	for (int round = 0; round < 20; round++) {
		is_raw ? (void)syscall(SYS_close_range, 3, ~0U, 0) : closefrom(3);
		int own = open("own", O_WRONLY | O_CREAT | O_APPEND, 0600);
		REQUIRE(own == 3);
		for (int fd = 1000; fd < 1020; fd++)
			REQUIRE((is_raw ? syscall(SYS_dup2, own, fd) : dup2(own, fd)) == fd);
		busy(5000);
	}
	done = 1;
	REQUIRE(is_raw || pthread_join(thread, NULL) == 0);
	printf("%ld\n", (long)calls);
	return 0;
}
