/* Preloaded into a real server, to plant a leak in each of its replies. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static void *volatile sink;

static __attribute__((noinline)) void leak_per_reply(void)
{
	sink = malloc(120);
}

ssize_t writev(int fd, const struct iovec *parts, int count)
{
	leak_per_reply();
	return syscall(SYS_writev, fd, parts, count);
}
