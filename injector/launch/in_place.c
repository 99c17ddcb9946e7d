#include "injector/launch/in_place.h"

#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/base/cleanup.h"
#include "common/base/macros.h"
#include "common/process/process_watch.h"
#include "injector/command/messages.h"
#include "injector/command/session.h"
#include "injector/launch/inherited_fds.h"

/* With --best-effort, a hung disk or a FIFO without a reader delays the program by no more than this. */
enum { BEST_EFFORT_SECONDS = 10 };

/* The companion's one packet. A byte comes back only if the program then cannot be run. */
struct handover {
	bool is_ready;
	char session_id[SESSION_MAX_BYTES], library_path[WIRE_PATH_BYTES];
	struct error err;
};

static void follow_program(struct session *session, const struct process_watch *program)
{
	AUTO(shared_stderr_deinit) struct shared_stderr shared_stderr;
	shared_stderr_init(&shared_stderr, program->pid);
	while (!session->done) {
		struct pollfd sources[] = { { program->fd, POLLIN, 0 }, { session->control_fd, POLLIN, 0 } };
		poll(sources, ARRAY_LENGTH(sources), session->is_searching ? -1 : shared_stderr_check(&shared_stderr));
		if (sources[0].revents && process_watch_has_ended(program))
			return;
		if (sources[1].revents) {
			shared_stderr_reopen(&shared_stderr);
			session_receive(session);
		}
	}
}

static void run_companion(const struct options *options, pid_t program, int channel_fd)
{
	struct handover handover = { 0 };
	AUTO(session_deinit) struct session session = { options, .control_fd = -1 };
	AUTO(process_watch_deinit) struct process_watch watch = PROCESS_WATCH_NONE;
	alarm(options->best_effort ? BEST_EFFORT_SECONDS : 0);
	handover.is_ready =
		(process_watch_init(&watch, program) || fail_errno(&handover.err, "cannot watch the program")) &&
		session_init(&session, options, &(struct session_place){ .network_namespace_fd = -1 }, &handover.err) &&
		session_configure(&session, program, options->command[0], &handover.err);
	alarm(0);
	/* Signals to the service are for the program and the collector. We end when the latter does. */
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	setsid();
	inherited_fds_close();
	if (handover.is_ready) {
		snprintf(handover.session_id, sizeof handover.session_id, "%s", session.id);
		snprintf(handover.library_path, sizeof handover.library_path, "%s", session.library_path);
	}
	char failure;
	if (!control_send_packet(channel_fd, &handover, sizeof handover, -1) || !handover.is_ready ||
	    control_receive_packet(channel_fd, &failure, sizeof failure, NULL))
		return;
	follow_program(&session, &watch);
	session_tell_exit(&session, -1);
	session_finish(&session);
}

/* The program must not find a SIGCHLD waiting that it did not cause. */
static void reap_quietly(pid_t child, bool had_child_signal)
{
	TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
	sigset_t child_signal;
	sigemptyset(&child_signal);
	sigaddset(&child_signal, SIGCHLD);
	if (!had_child_signal)
		sigtimedwait(&child_signal, NULL, &(struct timespec){ 0 });
}

/* Returns our end of the channel, or -1 with errno set. */
static int start_companion(const struct options *options)
{
	int ends[2];
	sigset_t pending;
	sigpending(&pending);
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
		return -1;
	AUTO_CLOSE int ours = ends[0];
	AUTO_CLOSE int theirs = ends[1];
	pid_t program = getpid(), parent_of_companion = fork();
	if (parent_of_companion == 0) {
		close(ours);
		struct handover failure = { 0 };
		pid_t companion = fork();
		if (companion == 0) {
			run_companion(options, program, theirs);
		} else if (companion < 0) {
			error_set_errno(&failure.err, "cannot start a process (see ulimit -u)");
			control_send_packet(theirs, &failure, sizeof failure, -1);
		}
		_exit(0);
	}
	if (parent_of_companion < 0)
		return -1;
	reap_quietly(parent_of_companion, sigismember(&pending, SIGCHLD));
	return take_fd(&ours);
}

/* The channel closes when the companion has removed its files. */
static void wait_for_companion(int channel_fd)
{
	char nothing;
	control_receive_packet(channel_fd, &nothing, sizeof nothing, NULL);
}

int launch_in_place(const struct options *options, const struct executable *executable)
{
	struct handover handover = { 0 };
	AUTO_CLOSE int channel_fd = start_companion(options);
	if (channel_fd < 0)
		error_set_errno(&handover.err, "cannot start a process (see ulimit -u and -n)");
	else if (!control_receive_packet(channel_fd, &handover, sizeof handover, NULL))
		error_set(&handover.err, "the process that was to start the collector was killed%s",
			  options->best_effort ? ", or took too long" : "");
	if (!handover.is_ready) {
		wait_for_companion(channel_fd);
		return give_up_recording(options, executable->path, &handover.err);
	}
	if (getpid() == 1)
		say("the end of a container's first process kills the collector, so the last second may be lost; "
		    "leave out --exec to keep it");
	exec_program(options, executable, handover.library_path, handover.session_id);
	int error = errno;
	control_send_packet(channel_fd, "", 1, -1);
	wait_for_companion(channel_fd);
	return explain_cannot_run(options->command[0], error);
}
