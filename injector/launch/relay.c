#include "injector/launch/relay.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/base/cleanup.h"
#include "common/base/descriptors.h"
#include "common/base/files.h"
#include "common/base/units.h"
#include "common/process/pid_namespace.h"
#include "common/process/signal_fate.h"

bool relay_init(struct relay *relay, struct error *err)
{
	sigset_t all;
	sigfillset(&all);
	*relay = (struct relay){ .witness_fd = -1 };
	sigprocmask(SIG_BLOCK, &all, &relay->original_mask);
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, &relay->original_child_action);
	relay->signal_fd = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK);
	return relay->signal_fd >= 0 || fail_errno(err, "cannot wait for signals");
}

void relay_restore(const struct relay *relay)
{
	sigaction(SIGCHLD, &relay->original_child_action, NULL);
	sigprocmask(SIG_SETMASK, &relay->original_mask, NULL);
}

/* Answers each signal number with whether it has had that signal too. */
__attribute__((noreturn)) static void witness(int fd)
{
	/* Under heaptrack's own name, a pkill of that name would look like a signal to the group. */
	prctl(PR_SET_NAME, "signal-witness");
	dup2(fd, 0);
	descriptors_close_from(1);
	for (int number; read_all(0, &number, sizeof number);) {
		sigset_t set;
		sigemptyset(&set);
		sigaddset(&set, number);
		bool had_it = sigtimedwait(&set, NULL, &(struct timespec){ .tv_nsec = 5000000 }) == number;
		write_all(0, &had_it, sizeof had_it);
	}
	_exit(0);
}

void relay_start(struct relay *relay, pid_t program)
{
	int pair[2];
	relay->program = program;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) != 0)
		return;
	relay->witness = fork();
	if (relay->witness == 0)
		witness(pair[1]);
	close(pair[1]);
	relay->witness_fd = pair[0];
	setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ .tv_sec = 1 }, sizeof(struct timeval));
}

static bool went_to_group(const struct relay *relay, int number)
{
	bool had_it = false;
	return send(relay->witness_fd, &number, sizeof number, MSG_NOSIGNAL) > 0 &&
	       read_all(relay->witness_fd, &had_it, sizeof had_it) && had_it;
}

static bool is_for_passing_on(const struct relay *relay, const struct signalfd_siginfo *info)
{
	bool has_it = went_to_group(relay, (int)info->ssi_signo) && getpgid(relay->program) == getpgrp();
	bool from_within =
		info->ssi_code <= 0 && ((pid_t)info->ssi_pid == relay->program || (pid_t)info->ssi_pid == getpid());
	return !has_it && !from_within;
}

static void pass_on(const struct relay *relay, const struct signalfd_siginfo *info)
{
	int number = (int)info->ssi_signo;
	if (info->ssi_code == SI_QUEUE)
		sigqueue(relay->program, number, (union sigval){ .sival_ptr = (void *)(uintptr_t)info->ssi_ptr });
	else
		kill(relay->program, number);
}

/* The shell watches heaptrack, so heaptrack stops when job control has stopped the program. */
static void stop_too(int number)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, number);
	raise(number);
	sigprocmask(SIG_UNBLOCK, &set, NULL);
	sigprocmask(SIG_BLOCK, &set, NULL);
}

enum relay_result relay_take(struct relay *relay)
{
	struct signalfd_siginfo info;
	if (read(relay->signal_fd, &info, sizeof info) != sizeof info || info.ssi_signo == SIGCHLD)
		return RELAY_DONE;
	if ((int)info.ssi_signo == relay->own_signal)
		return RELAY_OWN_SIGNAL;
	if (!is_for_passing_on(relay, &info))
		return RELAY_DONE;
	if (relay->holds_fatal_signals && !relay->held.ssi_signo &&
	    signal_would_end_process(pid_in_proc(relay->program), (int)info.ssi_signo)) {
		relay->held = info;
		relay->held_since_ms = monotonic_ms();
		return RELAY_HELD;
	}
	/* Service managers follow SIGTERM with SIGCONT at once. */
	if (info.ssi_signo != SIGCONT && info.ssi_signo != SIGWINCH && info.ssi_signo != SIGURG)
		relay_release(relay);
	pass_on(relay, &info);
	return RELAY_DONE;
}

void relay_release(struct relay *relay)
{
	if (relay->held.ssi_signo)
		pass_on(relay, &relay->held);
	relay->held.ssi_signo = 0;
}

pid_t relay_reap(struct relay *relay, int *wait_status)
{
	pid_t pid;
	while ((pid = waitpid(-1, wait_status, WNOHANG | WUNTRACED)) > 0 && WIFSTOPPED(*wait_status))
		if (pid == relay->program && WSTOPSIG(*wait_status) != SIGSTOP)
			stop_too(WSTOPSIG(*wait_status));
	if (pid == relay->witness)
		relay->witness = 0;
	return pid;
}

void relay_deinit(struct relay *relay)
{
	if (relay->witness > 0) {
		kill(relay->witness, SIGKILL);
		waitpid(relay->witness, NULL, 0);
	}
	for (struct signalfd_siginfo info; read(relay->signal_fd, &info, sizeof info) > 0;)
		;
	cleanup_close(&relay->witness_fd);
	cleanup_close(&relay->signal_fd);
	/* The program's status matters more than a summary that nobody reads. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGTTOU, SIG_IGN);
	sigprocmask(SIG_SETMASK, &relay->original_mask, NULL);
}
