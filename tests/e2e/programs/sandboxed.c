/* Installs a seccomp filter on itself, and then allocates, starts a thread, forks and runs a program.
 * Right answer: before 1 call / 100 leaked; unless the mode is `strict` or `no-futex`, busy 1000000 / 0 and in_thread
 * 1 / 200. With `no-gettid` it starts nothing, and maps 8192 bytes under map_pages. It prints OK. */
#define _GNU_SOURCE
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "call_filter.h"
#include "sites.h"

LEAKS(before, 100)
LEAKS(in_thread, 200)

OWN_FRAME void busy(void)
{
	for (int i = 0; i < 1000000; i++)
		free(sink = malloc(8));
}

OWN_FRAME void map_pages(void)
{
	REQUIRE(mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
}

static void *work(void *argument)
{
	in_thread();
	return argument;
}

static long forbid(unsigned number, int by_prctl)
{
	const struct sock_fprog *program = CALL_FILTER(number, SECCOMP_RET_KILL_PROCESS);
	return by_prctl ? prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, program)
			: syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, program);
}

static void use_threads_and_children(void)
{
	pthread_t thread;
	REQUIRE(pthread_create(&thread, NULL, work, NULL) == 0 && pthread_join(thread, NULL) == 0);
	if (fork() == 0) {
		free(sink = malloc(8));
		execl("/bin/true", "true", NULL);
		abort();
	}
	int status;
	REQUIRE(wait(&status) > 0 && status == 0);
	REQUIRE(system("true") == 0);
}

int main(int argc, char **argv)
{
	before();
	/* The sixth argument of syscall arrives: only an offset that is not aligned makes this fail. */
	for (long offset = 0; offset < 2; offset++)
		REQUIRE((syscall(SYS_mmap, 0, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, offset) == -1) == offset);
	REQUIRE(argc == 2 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	REQUIRE(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, NULL) == -1);
	if (strcmp(argv[1], "strict") == 0) {
		REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
	} else if (strcmp(argv[1], "no-futex") == 0) {
		REQUIRE(forbid(SYS_futex, 0) == 0);
	} else if (strcmp(argv[1], "no-gettid") == 0) {
		REQUIRE(forbid(SYS_gettid, 0) == 0 && forbid(SYS_madvise, 0) == 0);
		map_pages();
	} else {
		REQUIRE(forbid(SYS_socket, 0) == 0 && forbid(SYS_tgkill, 1) == 0 && forbid(SYS_prctl, 1) == 0);
		use_threads_and_children();
	}
	busy();
	REQUIRE(write(1, "OK\n", 3) == 3);
	syscall(SYS_exit, 0);
}
