/* Usage: attach_waits CALL. The only thread blocks in that call, which must end with EINTR at SIGUSR1 and no sooner.
 * Its signal mask, a pending signal and a message of dlerror must come through unchanged. */
#include "attach_common.h"

#include <dlfcn.h>
#include <linux/futex.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>

static const struct timespec hour = { 3600, 0 };
static volatile sig_atomic_t woken;
static sigset_t mask, mask_while_waiting;
static int sockets[2], poller;
static struct epoll_event event;
static char byte;

#define UNTIL_WOKEN(call) (say("READY\n"), REQUIRE((call) == -1 && errno == EINTR && woken))

static void on_wake(int signal)
{
	woken = signal;
}

/* These calls let SIGUSR1 in only while they wait. */
static void hold_back_wake(void)
{
	sigaddset(&mask, SIGUSR1);
	sigprocmask(SIG_SETMASK, &mask, NULL);
}

static void in_read(void)
{
	UNTIL_WOKEN(read(sockets[0], &byte, 1));
}

static void in_nanosleep(void)
{
	UNTIL_WOKEN(nanosleep(&hour, NULL));
}

static void in_poll(void)
{
	UNTIL_WOKEN(poll(NULL, 0, 3600000));
}

static void in_futex(void)
{
	int word = 0;
	UNTIL_WOKEN(syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, &hour, NULL, 0));
}

static void in_epoll_wait(void)
{
	UNTIL_WOKEN(epoll_wait(poller, &event, 1, 3600000));
}

static void in_epoll_pwait(void)
{
	hold_back_wake();
	UNTIL_WOKEN(epoll_pwait(poller, &event, 1, -1, &mask_while_waiting));
}

static void in_ppoll(void)
{
	hold_back_wake();
	UNTIL_WOKEN(ppoll(NULL, 0, &hour, &mask_while_waiting));
}

static void in_sigsuspend(void)
{
	hold_back_wake();
	UNTIL_WOKEN(sigsuspend(&mask_while_waiting));
}

static void in_sigtimedwait(void)
{
	sigset_t none;
	sigemptyset(&none);
	UNTIL_WOKEN(sigtimedwait(&none, NULL, &hour));
}

static void in_semop(void)
{
	int set = semget(IPC_PRIVATE, 1, 0600);
	UNTIL_WOKEN(semop(set, &(struct sembuf){ .sem_op = -1 }, 1));
	semctl(set, 0, IPC_RMID);
}

static void in_timed_recv(void)
{
	setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ .tv_sec = 3600 }, sizeof(struct timeval));
	UNTIL_WOKEN(recv(sockets[0], &byte, 1, 0));
}

/* Needs no signal: it must end on time, however often it is stopped. */
static void in_short_sleep(void)
{
	say("READY\n");
	REQUIRE(nanosleep(&(struct timespec){ .tv_sec = 1 }, NULL) == 0);
}

static void check_signals(void)
{
	sigset_t now, pending;
	sigprocmask(SIG_SETMASK, NULL, &now);
	sigpending(&pending);
	for (int number = 1; number < NSIG; number++) {
		REQUIRE(sigismember(&now, number) == sigismember(&mask, number));
		REQUIRE(sigismember(&pending, number) == (number == SIGUSR2));
	}
	REQUIRE(signal(SIGTRAP, SIG_DFL) == SIG_IGN && signal(SIGSEGV, SIG_DFL) == on_wake);
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "read", in_read },
		{ "nanosleep", in_nanosleep },
		{ "poll", in_poll },
		{ "futex", in_futex },
		{ "epoll_wait", in_epoll_wait },
		{ "epoll_pwait", in_epoll_pwait },
		{ "ppoll", in_ppoll },
		{ "sigsuspend", in_sigsuspend },
		{ "sigtimedwait", in_sigtimedwait },
		{ "semop", in_semop },
		{ "timed_recv", in_timed_recv },
		{ "short_sleep", in_short_sleep },
		{ 0 },
	};
	REQUIRE(argc == 2 && socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
	poller = epoll_create1(0);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_wake }, NULL);
	signal(SIGTRAP, SIG_IGN);
	signal(SIGSEGV, on_wake);
	sigaddset(&mask, SIGSEGV);
	sigaddset(&mask, SIGUSR2);
	mask_while_waiting = mask;
	sigprocmask(SIG_SETMASK, &mask, NULL);
	raise(SIGUSR2);
	REQUIRE(!dlopen("no-such-library.so", RTLD_NOW));

	run_mode(modes, argv);

	check_signals();
	const char *message = dlerror();
	REQUIRE(message && strstr(message, "no-such-library.so"));
	return at_stop();
}
