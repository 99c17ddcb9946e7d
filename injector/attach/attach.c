#include "injector/attach/attach.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/base/macros.h"
#include "common/base/units.h"
#include "common/process/proc_files.h"
#include "injector/attach/injection.h"
#include "injector/attach/status_line.h"
#include "injector/command/messages.h"
#include "injector/command/session.h"

/* Returns -1 if the process is in the same one as we are. */
static int open_network_namespace(const struct target *target)
{
	struct proc_path path = proc_path(target->live_tid, "ns/net");
	struct stat ours, theirs;
	if (stat("/proc/self/ns/net", &ours) != 0 || stat(path.text, &theirs) != 0 || ours.st_ino == theirs.st_ino)
		return -1;
	return open(path.text, O_RDONLY | O_CLOEXEC);
}

/* The thread through which we look may end at any time, and another then serves. */
static int open_root(const struct target *target, uid_t *owner)
{
	enum { TRIES = 10 };
	*owner = geteuid();
	for (int i = 0; i < TRIES; i++) {
		pid_t tid = process_live_thread(target->pid);
		struct thread_status status;
		int fd = thread_status_read(tid, &status) ? open(proc_path(tid, "root").text, O_PATH | O_CLOEXEC) : -1;
		if (fd >= 0) {
			*owner = status.uids[1];
			return fd;
		}
	}
	return -1;
}

/* From now on these signals wait in the descriptor. Under nohup, a hang-up stays ignored. */
static int catch_stop_signals(void)
{
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	struct sigaction hang_up;
	if (sigaction(SIGHUP, NULL, &hang_up) == 0 && hang_up.sa_handler != SIG_IGN)
		sigaddset(&signals, SIGHUP);
	int fd = signalfd(-1, &signals, SFD_CLOEXEC);
	if (fd >= 0)
		sigprocmask(SIG_BLOCK, &signals, NULL);
	return fd;
}

static bool configure(struct session *session, const struct target *target, struct error *err)
{
	struct thread_status status;
	thread_status_read(target->pid, &status);
	bool has_path = *target->program_name && !strstr(target->program_name, " (deleted)");
	return session_configure(session, target->pid, has_path ? target->program_name : status.name, err);
}

static void announce(const struct options *options, const struct injection *injection, uint64_t start_ns)
{
	char ending[64] = "Ctrl-C detaches";
	if (options->duration_ms)
		snprintf(ending, sizeof ending, "recording for %s", format_duration(options->duration_ms).text);
	say("attached to %s in %.0f ms, holding one thread for %.1f ms; %s", injection->target.name,
	    (double)(monotonic_ns() - start_ns) / 1e6, (double)injection->held_ns / 1e6, ending);
}

/* The caller releases the session whether or not this succeeds. */
static bool begin_recording(struct session *session, const struct options *options, int *signal_fd, struct error *err)
{
	uint64_t start_ns = monotonic_ns();
	AUTO(injection_deinit) struct injection injection;
	if (!injection_prepare(&injection, options->pid, options->ignore_seccomp, err))
		return target_blame_end(&injection.target, err);
	AUTO_CLOSE int namespace_fd = open_network_namespace(&injection.target);
	uid_t owner;
	AUTO_CLOSE int root_fd = open_root(&injection.target, &owner);
	if (!session_init(session, options, &(struct session_place){ namespace_fd, true, root_fd, owner }, err))
		return target_blame_end(&injection.target, err);
	*signal_fd = catch_stop_signals();
	if (!configure(session, &injection.target, err) || !injection_run(&injection, session->id, err))
		return target_blame_end(&injection.target, err);
	announce(options, &injection, start_ns);
	return true;
}

static void wait_for_end(struct session *session, int signal_fd)
{
	struct status_line line;
	status_line_init(&line, !session->options->quiet);
	while (!session->done) {
		struct pollfd sources[] = { { signal_fd, POLLIN, 0 }, { session->control_fd, POLLIN, 0 } };
		poll(sources, ARRAY_LENGTH(sources), -1);
		status_line_clear(&line);
		if (sources[0].revents) {
			session_detach(session);
			return;
		}
		if (sources[1].revents)
			session_receive(session);
		if (!session->done)
			status_line_show(&line, &session->progress);
	}
}

int attach_run(const struct options *options)
{
	struct error err;
	AUTO_CLOSE int signal_fd = -1;
	AUTO(session_deinit) struct session session = { options, .control_fd = -1 };
	if (!begin_recording(&session, options, &signal_fd, &err)) {
		say("%s", err.text);
		return EXIT_RECORDING_FAILED;
	}
	wait_for_end(&session, signal_fd);
	return session_finish(&session) ? 0 : EXIT_RECORDING_FAILED;
}
