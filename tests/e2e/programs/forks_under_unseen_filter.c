/* Forks under a seccomp filter that kills for tgkill, and that no hook has seen. Right answer: the child leaks 300
 * bytes in in_child. */
#define _GNU_SOURCE
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "call_filter.h"
#include "sites.h"

LEAKS(in_child, 300)

static long install_unseen(const struct sock_fprog *program)
{
#ifdef __x86_64__
	long result = SYS_seccomp;
	__asm__ volatile("syscall"
			 : "+a"(result)
			 : "D"((long)SECCOMP_SET_MODE_FILTER), "S"(0L), "d"(program)
			 : "rcx", "r11", "memory");
#else
	register long x8 __asm__("x8") = SYS_seccomp, result __asm__("x0") = SECCOMP_SET_MODE_FILTER;
	register long x1 __asm__("x1") = 0, x2 __asm__("x2") = (long)program;
	__asm__ volatile("svc #0" : "+r"(result) : "r"(x8), "r"(x1), "r"(x2) : "memory");
#endif
	return result;
}

int main(void)
{
	REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	REQUIRE(install_unseen(CALL_FILTER(SYS_tgkill, SECCOMP_RET_KILL_PROCESS)) == 0);
	if (fork() == 0) {
		in_child();
		return 0;
	}
	int status;
	REQUIRE(wait(&status) > 0 && status == 0);
	return 0;
}
