/* Tries to fork with no processes left to it. */
#include <errno.h>
#include <sys/resource.h>
#include <unistd.h>

#include "sites.h"

int main(void)
{
	REQUIRE(geteuid() != 0 || setuid(65534) == 0);
	REQUIRE(setrlimit(RLIMIT_NPROC, &(struct rlimit){ 0, 0 }) == 0);
	REQUIRE(fork() < 0 && errno == EAGAIN);
	puts("OK");
	return 0;
}
