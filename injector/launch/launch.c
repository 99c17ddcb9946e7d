#include "injector/launch/launch.h"
#include "common/base/units.h"

#include <ctype.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/base/cleanup.h"
#include "common/base/escape.h"
#include "common/base/files.h"
#include "common/base/macros.h"
#include "common/process/program_type.h"
#include "injector/command/messages.h"
#include "injector/command/session.h"
#include "injector/launch/inherited_fds.h"
#include "injector/launch/relay.h"

static int runnable_error(const char *path)
{
	struct stat status;
	if (stat(path, &status) != 0)
		return errno;
	if (S_ISDIR(status.st_mode))
		return EISDIR;
	return access(path, X_OK) == 0 ? 0 : errno;
}

/* Searches PATH as a shell does. Returns NULL with errno set. */
static char *find_program(const char *name)
{
	if (strchr(name, '/')) {
		int error = runnable_error(name);
		char *path = error ? NULL : must_strdup(name);
		errno = error;
		return path;
	}
	int error = ENOENT;
	AUTO_FREE char *folders = must_strdup(getenv("PATH") ?: "/bin:/usr/bin");
	for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
		AUTO_FREE char *path = must_format("%s/%s", *folder ? folder : ".", name);
		int found = runnable_error(path);
		if (!found)
			return TAKE(path);
		if (found == EACCES && access(path, F_OK) == 0)
			error = EACCES;
	}
	errno = error;
	return NULL;
}

static int explain_cannot_run(const char *name, int error)
{
	if (error == ENOENT && !strchr(name, '/') && runnable_error(name) == 0)
		say("%s is not in PATH; write ./%s for the one in this folder", name, name);
	else if (error == ENOENT && isdigit((unsigned char)*name) && !strchr(name, '/'))
		say("cannot run %s: command not found; a process id needs -p, and a sampling interval --sample=", name);
	else if (error == EAGAIN)
		say("cannot run %s: %s; raise ulimit -u, or the control group's pids.max", name, strerror(error));
	else
		say("cannot run %s: %s", name,
		    error == ENOENT && !strchr(name, '/') ? "command not found" : strerror(error));
	return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

static char *in_front_of_variable(const char *first, const char *name)
{
	const char *rest = getenv(name);
	return must_format("%s=%s%s%s", name, first, rest && *rest ? ":" : "", rest ?: "");
}

/* gdb and its shell must not load the library, so `env` sets the variables at the last moment. */
static void exec_in_debugger(char **variables, size_t count, const struct options *options)
{
	struct buffer wrapper = { 0 };
	buffer_printf(&wrapper, "set exec-wrapper env");
	for (size_t i = 0; i < count; i++) {
		AUTO_FREE char *word = escape_for_shell(variables[i]);
		buffer_printf(&wrapper, " %s", word);
	}
	char *start[] = { "gdb", "--quiet", "-ex", wrapper.bytes, "-ex", "run", "--args" };
	ARRAY(char *) words = { 0 };
	for (size_t i = 0; i < ARRAY_LENGTH(start); i++)
		*ARRAY_APPEND(&words) = start[i];
	for (char **word = options->command; *word; word++)
		*ARRAY_APPEND(&words) = *word;
	*ARRAY_APPEND(&words) = NULL;
	execvp(words.items[0], words.items);
}

/* Returns only if it fails. */
static void exec_program(const struct session *session, const char *path)
{
	const struct options *options = session->options;
	char *variables[4] = { in_front_of_variable(session->library_path, "LD_PRELOAD"),
			       must_format(SESSION_VARIABLE "=%s", session->id) };
	size_t count = 2;
	if (options->python_objects)
		variables[count++] = "PYTHONMALLOC=malloc";
	/* AddressSanitizer insists on being the first library, only so that its malloc is the one called. */
	if (options->asan)
		variables[count++] = in_front_of_variable("verify_asan_link_order=0", "ASAN_OPTIONS");
	if (options->debug) {
		exec_in_debugger(variables, count, options);
		return;
	}
	for (size_t i = 0; i < count; i++)
		putenv(variables[i]);
	execvp(path, options->command);
}

/* The output's name may hold the child's pid, so the child waits for a byte on `gate_fd` until that file is open. If
 * it then cannot run the program, it sends its errno back. */
__attribute__((noreturn)) static void run_child(const struct session *session, const struct relay *relay,
						const char *path, int gate_fd)
{
	char go;
	if (read_all(gate_fd, &go, sizeof go)) {
		relay_restore(relay);
		exec_program(session, path);
		write_all(gate_fd, &errno, sizeof errno);
	}
	_exit(EXIT_CANNOT_RUN);
}

/* Returns 0, or heaptrack's exit status. */
static int start_program(struct session *session, struct relay *relay, const char *path)
{
	const struct options *options = session->options;
	int gate[2] = { -1, -1 };
	pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gate) == 0 ? fork() : -1;
	int error = errno;
	if (pid == 0) {
		close(gate[0]);
		run_child(session, relay, path, gate[1]);
	}
	AUTO_CLOSE int gate_fd = gate[0];
	cleanup_close(&gate[1]);
	if (pid < 0)
		return explain_cannot_run(options->command[0], error);
	struct error err;
	if (!session_configure(session, options->debug ? 0 : pid, options->command[0], &err)) {
		say("%s", err.text);
		return session->ending_signal ? 128 + session->ending_signal : EXIT_RECORDING_FAILED;
	}
	relay_start(relay, pid);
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
		if (sources[0].revents && relay_take(relay))
			session_ask_for_search(session);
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

static int record(const struct options *options, const char *path)
{
	struct error err;
	struct relay relay;
	AUTO(session_deinit) struct session session;
	if (!session_init(&session, options, &(struct session_place){ .network_namespace_fd = -1 }, &err) ||
	    !relay_init(&relay, &err)) {
		say("%s", err.text);
		return EXIT_RECORDING_FAILED;
	}
	int refusal = start_program(&session, &relay, path);
	int wait_status = refusal ? 0 : wait_for_program(&session, &relay);
	session_tell_exit(&session, wait_status);
	/* The end of a container's first process kills all others, the collector among them. */
	if (getpid() == 1)
		session_detach(&session);
	relay_deinit(&relay);
	if (refusal)
		return refusal;
	bool recorded = session_finish(&session);
	if (WIFSIGNALED(wait_status) && !options->quiet)
		say("%s was killed by signal %d (%s)", options->command[0], WTERMSIG(wait_status),
		    strsignal(WTERMSIG(wait_status)));
	if (WIFSIGNALED(wait_status))
		return 128 + WTERMSIG(wait_status);
	return WEXITSTATUS(wait_status) ?: recorded ? 0 : EXIT_RECORDING_FAILED;
}

int launch_run(const struct options *options)
{
	const char *name = options->command[0];
	AUTO_FREE char *path = find_program(name);
	if (!path)
		return explain_cannot_run(name, errno);
	struct error err;
	struct program program;
	name = program_inspect_command(path, options->command, &program);
	if (!program_can_load_library(&program, name, &err) || !program_honours_preload(&program, name, &err) ||
	    !program_uses_shared_allocator(&program, name, &err)) {
		say("%s", err.text);
		return EXIT_RECORDING_FAILED;
	}
	return record(options, path);
}
