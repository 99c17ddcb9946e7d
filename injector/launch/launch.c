#include "injector/launch/launch.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/macros.h"
#include "common/base/units.h"
#include "common/process/program_type.h"
#include "injector/command/allocator_check.h"
#include "injector/command/messages.h"
#include "injector/command/session.h"
#include "injector/launch/in_place.h"
#include "injector/launch/inherited_fds.h"
#include "injector/launch/inherited_filter.h"
#include "injector/launch/program.h"
#include "injector/launch/relay.h"

/* The output's name may hold the child's pid, so the child waits for a byte on `gate_fd` until that file is open. If
 * it then cannot run the program, it sends its errno back. */
__attribute__((noreturn)) static void run_child(const struct session *session, const struct relay *relay,
						const struct executable *executable, int gate_fd)
{
	char go;
	if (read_all(gate_fd, &go, sizeof go)) {
		relay_restore(relay);
		exec_program(session->options, executable, session->library_path, session->id);
		write_all(gate_fd, &errno, sizeof errno);
	}
	_exit(EXIT_CANNOT_RUN);
}

/* Leaves no child and no change behind, since the program may yet replace this process. */
static int give_up(struct session *session, struct relay *relay, const char *path, const struct error *cause)
{
	const struct options *options = session->options;
	if (options->best_effort) {
		session_abandon(session);
		if (relay)
			relay_restore(relay);
	}
	return give_up_recording(options, path, cause);
}

/* Returns 0, or heaptrack's exit status. */
static int start_program(struct session *session, struct relay *relay, const struct executable *executable)
{
	const struct options *options = session->options;
	int gate[2] = { -1, -1 };
	pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gate) == 0 ? fork() : -1;
	int error = errno;
	if (pid == 0) {
		close(gate[0]);
		run_child(session, relay, executable, gate[1]);
	}
	AUTO_CLOSE int gate_fd = gate[0];
	cleanup_close(&gate[1]);
	if (pid < 0 && !options->best_effort)
		return explain_cannot_run(options->command[0], error);
	struct error err;
	if (pid < 0) {
		error_set(&err, "cannot start a process: %s", strerror(error));
		return give_up(session, relay, executable->path, &err);
	}
	if (!session_configure(session, options->debug ? 0 : pid, options->command[0], &err)) {
		close(take_fd(&gate_fd));
		waitpid(pid, NULL, 0);
		if (!session->ending_signal)
			return give_up(session, relay, executable->path, &err);
		say("%s", err.text);
		return 128 + session->ending_signal;
	}
	relay_start(relay, pid);
	relay->own_signal = options->rotate_ms ? SIGUSR1 : 0;
	relay->holds_fatal_signals = options->find_leaks && !options->debug;
	inherited_fds_close();
	if (write_all(gate_fd, "", 1) && read_all(gate_fd, &error, sizeof error))
		return explain_cannot_run(options->debug ? "gdb" : options->command[0], error);
	return 0;
}

/* A search that has begun keeps the program stopped, so the limit only guards against one that never does. */
enum { HELD_SIGNAL_LIMIT_MS = 2000, HELD_SIGNAL_POLL_MS = 100 };

static int wait_for_program(struct session *session, struct relay *relay)
{
	AUTO(shared_stderr_deinit) struct shared_stderr shared_stderr;
	shared_stderr_init(&shared_stderr, relay->program);
	for (;;) {
		struct pollfd sources[] = { { relay->signal_fd, POLLIN, 0 },
					    { session->done ? -1 : session->control_fd, POLLIN, 0 } };
		/* Many programs close their standard error on the way out, and the summary must survive that. */
		int timeout_ms = session->is_searching ? -1 : shared_stderr_check(&shared_stderr);
		poll(sources, ARRAY_LENGTH(sources), relay->held.ssi_signo ? HELD_SIGNAL_POLL_MS : timeout_ms);
		if (sources[1].revents) {
			shared_stderr_reopen(&shared_stderr);
			session_receive(session);
		}
		enum relay_result result = sources[0].revents ? relay_take(relay) : RELAY_DONE;
		if (result == RELAY_HELD)
			session_ask_for_search(session);
		else if (result == RELAY_OWN_SIGNAL)
			session_rotate(session);
		if (session->done || !session->awaits_search ||
		    monotonic_ms() - relay->held_since_ms > HELD_SIGNAL_LIMIT_MS)
			relay_release(relay);
		int wait_status;
		for (pid_t pid; (pid = relay_reap(relay, &wait_status)) > 0;) {
			if (pid == relay->program)
				return wait_status;
			if (pid == session->collector)
				session->collector_status = wait_status;
		}
	}
}

static int record(const struct options *options, const struct executable *executable)
{
	struct error err;
	struct relay relay;
	AUTO(session_deinit) struct session session;
	if (!session_init(&session, options, &(struct session_place){ .network_namespace_fd = -1 }, &err))
		return give_up(&session, NULL, executable->path, &err);
	if (!relay_init(&relay, &err))
		return give_up(&session, &relay, executable->path, &err);
	int refusal = start_program(&session, &relay, executable);
	int wait_status = refusal ? 0 : wait_for_program(&session, &relay);
	session_tell_exit(&session, wait_status);
	relay_deinit(&relay);
	if (refusal)
		return refusal;
	bool recorded = session_finish(&session);
	if (WIFSIGNALED(wait_status) && !options->quiet)
		say("%s was killed by signal %d (%s)", options->command[0], WTERMSIG(wait_status),
		    strsignal(WTERMSIG(wait_status)));
	if (WIFSIGNALED(wait_status))
		return 128 + WTERMSIG(wait_status);
	return WEXITSTATUS(wait_status) ?: recorded || options->best_effort ? 0 : EXIT_RECORDING_FAILED;
}

int launch_run(struct options *options)
{
	const char *name = options->command[0];
	AUTO_FREE char *path = find_program(name);
	if (!path)
		return explain_cannot_run(name, errno);
	struct error err;
	struct program program;
	name = program_inspect_command(path, options->command, &program);
	if (!program_can_load_library(&program, name, &err) || !program_honours_preload(&program, name, &err) ||
	    !allocator_check(options, program.path, 0, name, &err) || !inherited_filter_check(options, &err))
		return give_up_recording(options, path, &err);
	struct executable executable = { path, program.type == PROGRAM_MUSL };
	return options->exec ? launch_in_place(options, &executable) : record(options, &executable);
}
