#include "injector/command/session.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "common/base/cleanup.h"
#include "common/base/descriptors.h"
#include "common/base/files.h"
#include "common/base/macros.h"
#include "common/process/pid_namespace.h"
#include "common/protocol/fifo.h"
#include "injector/command/allocator_check.h"
#include "injector/command/exporter.h"
#include "injector/command/fifo_access.h"
#include "injector/command/interpreter.h"
#include "injector/command/messages.h"
#include "injector/command/output_file.h"

#define NAME_PREFIX "heaptrack-"

static bool make_id(char *id, struct error *err)
{
	unsigned char random[SESSION_TRANSPORT_AT];
	if (getrandom(random, sizeof random, 0) != sizeof random)
		return fail_errno(err, "cannot get random bytes");
	for (size_t i = 0; i < sizeof random; i++)
		id[i] = "0123456789abcdefghijklmnopqrstuv"[random[i] % 32];
	memcpy(id, NAME_PREFIX, sizeof NAME_PREFIX - 1);
	return true;
}

static int listen_at(const char *name, size_t length, bool abstract)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	memcpy(address.sun_path + abstract, name, length);
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0 || fchmod(fd, 0600) != 0 ||
	    bind(fd, (struct sockaddr *)&address, offsetof(struct sockaddr_un, sun_path) + length + 1) != 0 ||
	    listen(fd, SOMAXCONN) != 0)
		return -1;
	return take_fd(&fd);
}

/* Returns -1 with errno set. A socket stays in the namespace where it was made. */
static int listen_in_namespace(const char *id, int network_namespace_fd)
{
	if (network_namespace_fd < 0)
		return listen_at(id, SESSION_TOKEN_LENGTH, true);
	AUTO_CLOSE int own_fd = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
	if (own_fd < 0 || setns(network_namespace_fd, CLONE_NEWNET) != 0)
		return -1;
	AUTO_CLOSE int fd = listen_at(id, SESSION_TOKEN_LENGTH, true);
	return setns(own_fd, CLONE_NEWNET) == 0 ? take_fd(&fd) : -1;
}

/* Returns the folder for temporary files in which the session's own are. */
static const char *choose_path(char *id, const struct session_place *place)
{
	const char *folder = place->is_running ? NULL : getenv("TMPDIR");
	if (!folder || *folder != '/' ||
	    strlen(folder) + SESSION_TOKEN_LENGTH + 2 >= SESSION_MAX_BYTES - SESSION_PATH_AT ||
	    access(folder, W_OK) != 0)
		folder = "/tmp";
	memcpy(stpcpy(stpcpy(id + SESSION_PATH_AT, folder), "/"), id, SESSION_TOKEN_LENGTH);
	return folder;
}

/* Makes the folder of FIFOs where the process will look for it, and for its user alone. Returns the FIFO of greetings,
 * or -1 with errno set. */
static int make_fifo_folder(struct session *session, const char *parent, const struct session_place *place)
{
	AUTO_FREE char *name = must_format("%.*s" FIFO_FOLDER_SUFFIX, SESSION_TOKEN_LENGTH, session->id);
	/* A link under another root would be followed from ours. */
	AUTO_CLOSE int parent_fd =
		place->is_running ? openat(place->root_fd, parent + 1, O_PATH | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW)
				  : open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (parent_fd < 0 || mkdirat(parent_fd, name, 0700) != 0)
		return -1;
	int folder_fd = session->folder_fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (folder_fd < 0 || fchmod(folder_fd, 0700) != 0 || mkfifoat(folder_fd, FIFO_GREETING_NAME, 0600) != 0)
		return -1;
	AUTO_CLOSE int fd = openat(folder_fd, FIFO_GREETING_NAME, O_RDWR | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0 ||
	    (place->is_running && (fchown(fd, place->owner, -1) != 0 || fchown(folder_fd, place->owner, -1) != 0)))
		return -1;
	return take_fd(&fd);
}

/* Opens the ways by which processes can join, in the order of control.h. One is enough. */
static bool open_entrances(struct session *session, const struct session_place *place, int fds[3], struct error *err)
{
	char *id = session->id, *path = id + SESSION_PATH_AT;
	bool wants_fifo = session->options->transport == TRANSPORT_FIFO;
	const char *parent = choose_path(id, place);
	fds[2] = make_fifo_folder(session, parent, place);
	id[SESSION_TRANSPORT_AT] = wants_fifo ? SESSION_FIFO : SESSION_SHARED;
	if (wants_fifo)
		return fds[2] >= 0 ||
		       fail(err, "cannot make a FIFO in %s%s: %s; %s", place->is_running ? "the process's " : "",
			    parent, strerror(errno), place->is_running ? "use --transport=shared" : "set TMPDIR");
	fds[0] = listen_in_namespace(id, place->network_namespace_fd);
	if (fds[0] >= 0)
		fds[1] = listen_at(path, strlen(path), false); /* For processes in other network namespaces. */
	else
		id[SESSION_TRANSPORT_AT] = SESSION_FIFO_IN_SANDBOX;
	return fds[0] >= 0 || fds[2] >= 0 ||
	       fail_errno(err, "cannot listen for the program%s",
			  place->network_namespace_fd < 0 ? "" : " in its network namespace, which takes root");
}

/* What is preloaded for the program is not meant for the collector. */
static char **collector_environment(void)
{
	ARRAY(char *) kept = { 0 };
	for (char **entry = environ; entry && *entry; entry++)
		if (strncmp(*entry, "LD_PRELOAD=", strlen("LD_PRELOAD=")) != 0)
			*ARRAY_APPEND(&kept) = *entry;
	*ARRAY_APPEND(&kept) = NULL;
	return kept.items;
}

/* The collector calls setsid, so that what is sent to the program's group or terminal does not reach it. */
static bool spawn_collector(struct session *session, const int *passed_fds, struct error *err)
{
	enum { COUNT = CONTROL_FD_END - CONTROL_FD };
	AUTO_FREE char *path = private_file_path(COLLECTOR_FILE_NAME);
	AUTO_FREE char **environment = collector_environment();
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	int copies[COUNT];
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, session->collector_stderr_fd, STDERR_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDWR, 0);
	posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, STDOUT_FILENO);
	for (int i = 0; i < COUNT; i++) {
		copies[i] = fcntl(passed_fds[i], F_DUPFD_CLOEXEC, CONTROL_FD_END);
		posix_spawn_file_actions_adddup2(&actions, copies[i] < 0 ? STDIN_FILENO : copies[i], CONTROL_FD + i);
	}
	descriptors_close_in_child(&actions, CONTROL_FD_END);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
	int error =
		posix_spawn(&session->collector, path, &actions, &attributes, (char *[]){ path, NULL }, environment);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	for (int i = 0; i < COUNT; i++)
		cleanup_close(&copies[i]);
	const char *remedy = error == EAGAIN                     ? "raise ulimit -u, or the control group's pids.max"
			     : error == EMFILE || error == EBADF ? "raise ulimit -n"
			     : error == ENOMEM                   ? "free some memory, or raise ulimit -v"
								 : "build or install heaptrack again";
	return !error || fail(err, "cannot run %s: %s; %s", path, strerror(error), remedy);
}

bool session_init(struct session *session, const struct options *options, const struct session_place *place,
		  struct error *err)
{
	*session = (struct session){ options, .control_fd = -1, .folder_fd = -1,
				     .library_path = private_file_path(PRELOAD_FILE_NAME) };
	AUTO_FREE char *library_folder = must_format(
		"%.*s", (int)(path_base_name(session->library_path) - session->library_path), session->library_path);
	AUTO_CLOSE int library_fd = open(library_folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (library_fd < 0 || access(session->library_path, R_OK) != 0)
		return fail(err, "cannot open %s: %s; build or install heaptrack again", session->library_path,
			    strerror(errno));
	int pair[2];
	if (!make_id(session->id, err))
		return false;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0)
		return fail_errno(err, "cannot make a socket");
	session->control_fd = pair[0];
	AUTO_CLOSE int their_fd = pair[1];
	session->collector_stderr_fd = memfd_create("heaptrack-stderr", MFD_CLOEXEC);
	if (session->collector_stderr_fd < 0)
		session->collector_stderr_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
	int entrances[3] = { -1, -1, -1 };
	bool started = open_entrances(session, place, entrances, err) &&
		       spawn_collector(session,
				       (int[]){ their_fd, entrances[0], entrances[1], entrances[2], session->folder_fd,
						library_fd },
				       err);
	for (size_t i = 0; i < ARRAY_LENGTH(entrances); i++)
		cleanup_close(&entrances[i]);
	if (!started)
		return false;
	/* LD_PRELOAD has no quoting, so an awkward path leads through the collector's descriptor of its folder. */
	if (strpbrk(session->library_path, " \t\n:$") || strlen(session->library_path) >= WIRE_PATH_BYTES) {
		free(session->library_path);
		session->library_path = must_format("/proc/%d/fd/%d/" PRELOAD_FILE_NAME,
						    pid_in_proc(session->collector), CONTROL_LIBRARY_FD);
	}
	return true;
}

void session_deinit(struct session *session)
{
	struct stat status;
	exporter_cancel(session->exporter);
	if (session->control_fd >= 0) {
		if (!session->summary.still_running.count)
			control_remove_files(session->id, session->folder_fd);
		cleanup_close(&session->collector_stderr_fd);
		cleanup_close(&session->folder_fd);
	}
	cleanup_close(&session->control_fd);
	if (session->created_output && stat(session->summary.output_name, &status) == 0 && status.st_size == 0)
		unlink(session->summary.output_name);
	free(session->library_path);
	free(session->summary.output_name);
	free(session->summary.children_name);
	free(session->summary.results.items);
	free(session->summary.still_running.items);
}

void session_abandon(struct session *session)
{
	pid_t collector = session->collector;
	session_deinit(session);
	if (collector > 0)
		waitpid(collector, NULL, 0);
	*session = (struct session){ session->options, .control_fd = -1 };
}

static bool copy_path(char *out, size_t size, const char *path, bool make_absolute, struct error *err)
{
	AUTO_FREE char *absolute = path && make_absolute ? absolute_path(path) : NULL;
	return (size_t)snprintf(out, size, "%s", absolute ?: path ?: "") < size ||
	       fail(err, "the path %.100s... is too long; choose a shorter one", path);
}

static void describe_collector_death(const struct session *session, struct error *err)
{
	/* Its last words are the loader's, or tell of a lack of memory. */
	char words[256] = "";
	bool has_words = pread(session->collector_stderr_fd, words, sizeof words - 1, 0) > 0;
	int status = session->collector_status;
	waitpid(session->collector, &status, 0);
	error_set(err, "the collector %s %d%s%.*s%s",
		  WIFSIGNALED(status) ? "was killed by signal" : "ended with status",
		  WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status), has_words ? " (" : "",
		  (int)strcspn(words, "\n"), words, has_words ? ")" : "");
}

/* The collector thus takes the threads that it needs before the program can use up the allowance of both. */
static bool wait_until_ready(const struct session *session, uint64_t *run_id, struct error *err)
{
	struct control_message message;
	if (control_receive_packet(session->control_fd, &message, sizeof message, NULL)) {
		*run_id = message.run_id;
		return message.type == CONTROL_READY || fail(err, "the collector %s", message.text);
	}
	describe_collector_death(session, err);
	return false;
}

static void name_output(struct summary *summary, const struct options *options, const char *program, pid_t pid)
{
	if (options->rotate_ms) {
		summary->output_name = output_folder_name(options->output, program, pid);
		summary->children_name = must_strdup("");
	} else {
		summary->output_name = output_file_name(options->output, program, pid);
		summary->children_name = output_children_name(summary->output_name, program, pid);
	}
}

/* A folder has no descriptor, since the collector makes its files. */
static bool open_output(struct session *session, int *fd, struct error *err)
{
	const char *name = session->summary.output_name;
	if (session->options->rotate_ms)
		return output_folder_prepare(name, err);
	*fd = output_file_open(name, session->options, &session->created_output, &session->ending_signal, err);
	return *fd >= 0;
}

bool session_configure(struct session *session, pid_t pid, const char *program, struct error *err)
{
	const struct options *options = session->options;
	struct control_settings settings = {
		.first_pid = pid,
		.attached = options->action == ACTION_ATTACH,
		.is_group = options->is_group,
		.shows_progress = options_show_progress(options),
		.in_place = options->exec,
		.raw = options->raw,
		.replayable = options->replayable,
		.wire_flags = (options->no_children ? 0 : WIRE_FOLLOW_CHILDREN) |
			      (options->unwind == UNWIND_LIBUNWIND ? WIRE_LIBUNWIND : 0) |
			      (options->native_only ? WIRE_NATIVE_ONLY : 0) |
			      (options->find_leaks ? WIRE_FIND_LEAKS : 0),
		.sample_bytes = options->sample_bytes,
		.duration_ms = options->duration_ms,
		.rotate_ms = options->rotate_ms,
		.keep_bytes = options->keep.bytes,
		.keep_ms = options->keep.ms,
	};
	settings.plain_program = allocator_check_plain_program();
	snprintf(settings.hooks, sizeof settings.hooks, "%s", options->hooks ?: "");
	memcpy(settings.session_id, session->id, sizeof settings.session_id);
	name_output(&session->summary, options, program, pid ?: getpid());
	settings.output_is_stream = output_is_stream(session->summary.output_name);
	if (!copy_path(settings.output_path, PATH_MAX, session->summary.output_name, true, err) ||
	    !copy_path(settings.children_path, PATH_MAX, session->summary.children_name,
		       *session->summary.children_name, err) ||
	    !copy_path(settings.graph_path, PATH_MAX, options->graph_path, true, err) ||
	    !copy_path(settings.library_path, WIRE_PATH_BYTES, session->library_path, false, err) ||
	    !copy_path(settings.sysroot, PATH_MAX, options->sysroot, false, err) ||
	    !copy_path(settings.debug_paths, PATH_MAX, options->debug_paths, false, err) ||
	    !copy_path(settings.extra_paths, PATH_MAX, options->extra_paths, false, err))
		return false;
	if (options->graph_path && !output_file_check(options->graph_path, err))
		return false;
	AUTO_CLOSE int output_fd = -1;
	if (!open_output(session, &output_fd, err))
		return false;
	control_send_packet(session->control_fd, &settings, sizeof settings, output_fd);
	uint64_t run_id;
	if (!wait_until_ready(session, &run_id, err))
		return false;
	session->exporter = exporter_start(options, session->summary.output_name, run_id, session->collector);
	return true;
}

enum control_type session_receive(struct session *session)
{
	struct control_message message;
	if (!control_receive_packet(session->control_fd, &message, sizeof message, NULL)) {
		struct error err;
		describe_collector_death(session, &err);
		say("%s, so the recording stops here; the program is not affected", err.text);
		session->done = session->failed = true;
		return CONTROL_DONE;
	}
	session->failed |= message.type == CONTROL_FAILURE;
	session->is_searching |= message.type == CONTROL_SEARCHING;
	session->awaits_search &= message.type != CONTROL_SEARCHED;
	if (message.type == CONTROL_WARNING || message.type == CONTROL_FAILURE)
		say("%s", message.text);
	else if (message.type == CONTROL_ANSWER)
		session->is_recorded = message.is_recorded;
	else if (message.type == CONTROL_RESULT)
		*ARRAY_APPEND(&session->summary.results) = message;
	else if (message.type == CONTROL_STILL_RUNNING)
		*ARRAY_APPEND(&session->summary.still_running) = message;
	if (message.type == CONTROL_PROGRESS) {
		session->progress = message.totals;
		session->progress_pid = message.pid;
	}
	session->done = message.type == CONTROL_DONE;
	if (session->done) {
		session->summary.recording_count = message.recording_count;
		session->summary.lost_in_children = message.totals;
	}
	return message.type;
}

static bool ask_if_recorded(struct session *session, const struct control_message *question, int fd)
{
	session->is_recorded = false;
	control_send_packet(session->control_fd, question, sizeof *question, fd);
	while (!session->done && session_receive(session) != CONTROL_ANSWER)
		;
	return session->is_recorded;
}

bool session_expect(struct session *session, pid_t pid, const struct session_place *place)
{
	fifo_access_grant(session->folder_fd, place->owner);
	/* This fails in a namespace where the collector listens already. */
	AUTO_CLOSE int listener_fd = session->id[SESSION_TRANSPORT_AT] == SESSION_SHARED
					     ? listen_in_namespace(session->id, place->network_namespace_fd)
					     : -1;
	return ask_if_recorded(session, &(struct control_message){ CONTROL_EXPECT, .pid = pid }, listener_fd);
}

bool session_tell_attach(struct session *session, pid_t pid, bool has_worked)
{
	return ask_if_recorded(session,
			       &(struct control_message){ CONTROL_TRIED, .pid = pid, .is_recorded = has_worked }, -1);
}

void session_add_note(struct session *session, const char *format, ...)
{
	struct control_message message = { .type = CONTROL_NOTE };
	AUTO_FREE char *text = FORMAT_ARGUMENTS(format);
	snprintf(message.text, sizeof message.text, "%s", text);
	control_send(session->control_fd, &message);
}

void session_tell_gathered(struct session *session)
{
	control_send(session->control_fd, &(struct control_message){ .type = CONTROL_GATHERED });
}

void session_tell_exit(struct session *session, int wait_status)
{
	/* The end of a container's first process kills all others, the collector among them. */
	control_send(session->control_fd, &(struct control_message){ CONTROL_EXITED, .wait_status = wait_status,
								     .ends_run = getpid() == 1 });
}

void session_ask_for_search(struct session *session)
{
	session->awaits_search = true;
	control_send(session->control_fd, &(struct control_message){ .type = CONTROL_SEARCH });
}

void session_rotate(const struct session *session)
{
	control_send(session->control_fd, &(struct control_message){ .type = CONTROL_ROTATE });
}

void session_detach(struct session *session)
{
	control_send(session->control_fd, &(struct control_message){ .type = CONTROL_DETACH });
}

bool session_finish(struct session *session)
{
	while (!session->done)
		session_receive(session);
	if (!session->failed && !summary_has_first(&session->summary)) {
		say("the program has no recording: it did not load heaptrack's library, or that could not reach the "
		    "collector; check that it starts, is not static or setuid, and may open a Unix socket or a FIFO");
		session->failed = true;
	}
	if (!session->summary.still_running.count)
		exporter_wait(session->exporter, session->collector);
	session->exporter = 0;
	if (session->options->debuginfod_ms && summary_has_first(&session->summary))
		interpreter_fetch_names(session->options, session->summary.output_name, session->summary.children_name);
	if (!session->options->quiet)
		summary_print(&session->summary, session->options, session->collector);
	return !session->failed;
}
