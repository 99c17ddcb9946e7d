/* Usage: attach_confined MODE. Confines itself, then idles until the stop file appears. */
#include "attach_common.h"
#include "call_filter.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

enum { NOBODY = 65534 };

static void filter_call(unsigned number, unsigned action)
{
	const struct sock_fprog *program = CALL_FILTER(number, action);
	REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
		prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, program) == 0);
}

/* Once malloc has been used, it no longer makes that call. */
static void killing_filter(void)
{
	sink = malloc(1);
	filter_call(SYS_getrandom, SECCOMP_RET_KILL_PROCESS);
}

/* Harmless, but it takes away the call with which a borrowed thread announces its return. */
static void denying_filter(void)
{
	filter_call(SYS_tkill, SECCOMP_RET_ERRNO | EPERM);
}

/* Nobody, in the current folder: no /proc, no /tmp, no library and nothing to write to. */
static void jail(void)
{
	REQUIRE(chroot(".") == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
}

static void jail_without_memfd(void)
{
	jail();
	filter_call(SYS_memfd_create, SECCOMP_RET_ERRNO | EPERM);
}

static void jail_with_small_files(void)
{
	jail();
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 4096, 4096 });
}

static void no_descriptors(void)
{
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 3, 3 });
}

static void undumpable(void)
{
	prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "killing_filter", killing_filter },
		{ "denying_filter", denying_filter },
		{ "jail", jail },
		{ "jail_without_memfd", jail_without_memfd },
		{ "jail_with_small_files", jail_with_small_files },
		{ "no_descriptors", no_descriptors },
		{ "undumpable", undumpable },
		{ 0 },
	};
	REQUIRE(argc == 2);
	run_mode(modes, argv);
	say("READY\n");
	wait_for_stop();
	return at_stop();
}
