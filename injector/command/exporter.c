#include "injector/command/exporter.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "common/base/cleanup.h"
#include "common/base/descriptors.h"
#include "common/base/files.h"
#include "common/base/units.h"
#include "common/protocol/export.h"
#include "injector/command/messages.h"
#include "injector/command/output_file.h"

enum { WAIT_LIMIT_MS = 5000, WAIT_STEP_MS = 5 };

typedef ARRAY(char *) word_list;

static void word_list_deinit(word_list *words)
{
	for (size_t i = 0; i < words->count; i++)
		free(words->items[i]);
	free(words->items);
}

static void add_option(word_list *words, const char *name, const char *value)
{
	if (value)
		*ARRAY_APPEND(words) = must_format("--%s=%s", name, value);
}

static word_list start_of_command(const struct push_options *push)
{
	word_list words = { 0 };
	*ARRAY_APPEND(&words) = private_file_path("heaptrack-export");
	add_option(&words, "push", push->url);
	add_option(&words, "every", push->every);
	add_option(&words, "service", push->service);
	add_option(&words, "tenant", push->tenant);
	add_option(&words, "credentials", push->credentials_path);
	add_option(&words, "ca-file", push->ca_path);
	for (size_t i = 0; i < push->labels.names.count; i++)
		add_option(&words, "label", push->labels.names.items[i]);
	return words;
}

/* What the user preloads is meant for the program. */
static word_list make_environment(const struct push_options *push)
{
	word_list variables = { 0 };
	for (char **entry = environ; entry && *entry; entry++)
		if (strncmp(*entry, "LD_PRELOAD=", strlen("LD_PRELOAD=")) != 0)
			*ARRAY_APPEND(&variables) = must_strdup(*entry);
	if (push->credentials)
		*ARRAY_APPEND(&variables) = must_format(EXPORT_CREDENTIALS_VARIABLE "=%s", push->credentials);
	*ARRAY_APPEND(&variables) = NULL;
	return variables;
}

/* Like the collector, it has a session of its own, so that it outlives a Ctrl-C. It shares only our standard error. */
static pid_t spawn(const struct push_options *push, word_list *command)
{
	AUTO(word_list_deinit) word_list environment = make_environment(push);
	*ARRAY_APPEND(command) = NULL;
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDWR, 0);
	posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, STDOUT_FILENO);
	bool has_stderr = fcntl(STDERR_FILENO, F_GETFD) == 0;
	posix_spawn_file_actions_adddup2(&actions, has_stderr ? STDERR_FILENO : STDIN_FILENO, STDERR_FILENO);
	descriptors_close_in_child(&actions, STDERR_FILENO + 1);
	sigset_t none;
	sigemptyset(&none);
	posix_spawnattr_t attributes;
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
	pid_t pid;
	int error = posix_spawn(&pid, command->items[0], &actions, &attributes, command->items, environment.items);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	if (error)
		say("cannot run %s for --push: %s", command->items[0], strerror(error));
	return error ? 0 : pid;
}

/* The program inherits our handling of SIGCHLD, and with --exec our pending signals, so both are left as they were. */
static bool check_passes(const struct push_options *push)
{
	AUTO(word_list_deinit) word_list command = start_of_command(push);
	*ARRAY_APPEND(&command) = must_strdup("--check");
	sigset_t pending, child_signal;
	sigpending(&pending);
	sigemptyset(&child_signal);
	sigaddset(&child_signal, SIGCHLD);
	struct sigaction original;
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, &original);
	pid_t pid = spawn(push, &command);
	int status = -1;
	if (pid)
		TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
	sigtimedwait(&child_signal, NULL, &(struct timespec){ 0 });
	sigaction(SIGCHLD, &original, NULL);
	if (sigismember(&pending, SIGCHLD))
		kill(getpid(), SIGCHLD);
	return status == 0;
}

bool exporter_prepare(struct options *options)
{
	struct push_options *push = &options->push;
	if (!push->url)
		return true;
	push->credentials = export_take_credentials();
	bool is_stream = options->output && output_is_stream(options->output);
	if (is_stream)
		say("--push reads the recording's files, so -o cannot be %s", options->output);
	if (!is_stream && check_passes(push))
		return true;
	if (options->best_effort)
		say("nothing is pushed");
	push->url = NULL;
	return options->best_effort;
}

pid_t exporter_start(const struct options *options, const char *output, uint64_t run_id, pid_t collector)
{
	if (!options->push.url)
		return 0;
	AUTO(word_list_deinit) word_list command = start_of_command(&options->push);
	*ARRAY_APPEND(&command) = must_format("--run=%" PRIx64, run_id);
	*ARRAY_APPEND(&command) = must_format("--pid=%d", collector);
	const char *const rest[] = { "--from-start", options->quiet ? "--quiet" : NULL, "--", output };
	for (size_t i = 0; i < sizeof rest / sizeof *rest; i++)
		if (rest[i])
			*ARRAY_APPEND(&command) = must_strdup(rest[i]);
	return spawn(&options->push, &command);
}

/* Without pidfds, and if /proc hides the collector, the exporter sees its end only once we have waited for that. */
void exporter_wait(pid_t exporter, pid_t collector)
{
	for (uint64_t end_ms = monotonic_ms() + WAIT_LIMIT_MS;
	     exporter && waitpid(exporter, NULL, WNOHANG) == 0 && monotonic_ms() < end_ms; poll(NULL, 0, WAIT_STEP_MS))
		waitpid(collector, NULL, WNOHANG);
}

void exporter_cancel(pid_t exporter)
{
	if (exporter && waitpid(exporter, NULL, WNOHANG) == 0 && kill(exporter, SIGKILL) == 0)
		waitpid(exporter, NULL, 0);
}
