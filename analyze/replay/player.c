#include "analyze/replay/player.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/macros.h"
#include "common/process/proc_files.h"

/* Moves a descriptor clear of those that the player is given. */
static int set_aside(int fd)
{
	AUTO_CLOSE int original = fd;
	return original < 0 ? -1 : fcntl(original, F_DUPFD_CLOEXEC, PLAYER_SOCKET_FD + 1);
}

bool player_init(struct player *player, enum player_job job, struct error *err)
{
	player->mailbox_fd = set_aside(memfd_create("heaptrack-mailbox", MFD_CLOEXEC));
	if (player->mailbox_fd < 0 || ftruncate(player->mailbox_fd, sizeof *player->mailbox) != 0)
		return fail_errno(err, "cannot make shared memory");
	void *mailbox = mmap(NULL, sizeof *player->mailbox, PROT_READ | PROT_WRITE, MAP_SHARED, player->mailbox_fd, 0);
	if (mailbox == MAP_FAILED)
		return fail_errno(err, "cannot map shared memory");
	player->mailbox = mailbox;
	player->mailbox->job = job;
	return true;
}

static int reap(struct player *player)
{
	int status = 0;
	if (player->pid > 0)
		TEMP_FAILURE_RETRY(waitpid(player->pid, &status, 0));
	player->pid = 0;
	return status;
}

void player_deinit(struct player *player)
{
	cleanup_close(&player->socket_fd);
	reap(player);
	if (player->mailbox)
		munmap(player->mailbox, sizeof *player->mailbox);
	cleanup_close(&player->mailbox_fd);
}

static bool explain_end(struct player *player, struct error *err)
{
	int status = reap(player);
	if (*player->mailbox->failure)
		return fail(err, "%.*s", (int)sizeof player->mailbox->failure, player->mailbox->failure);
	if (!WIFSIGNALED(status))
		return fail(err, "its process exited early with status %d; check its settings", WEXITSTATUS(status));
	if (WTERMSIG(status) == SIGKILL)
		return fail(err, "its process was killed; if memory ran out, try --touch 4kB");
	return fail(err, "its process died (%s); check its settings, or leave it out", strsignal(WTERMSIG(status)));
}

static bool await_answer(struct player *player, struct error *err)
{
	char byte;
	return read_all(player->socket_fd, &byte, 1) || explain_end(player, err);
}

/* A later variable of the same name replaces an earlier one. */
static void put_variable(char **variables, char *variable)
{
	size_t name_length = strcspn(variable, "=") + 1;
	while (*variables && strncmp(*variables, variable, name_length) != 0)
		variables++;
	*variables = variable;
}

/* The array is the caller's; its strings are borrowed. */
static char **make_environment(const struct allocator *allocator, char *preload)
{
	size_t count = 0, setting_count = allocator ? allocator->settings.count : 0;
	while (environ[count])
		count++;
	char **variables = must_calloc(count + setting_count + 2, sizeof *variables);
	for (size_t i = 0; i < count; i++)
		put_variable(variables, environ[i]);
	for (size_t i = 0; i < setting_count; i++)
		put_variable(variables, allocator->settings.items[i]);
	put_variable(variables, preload);
	return variables;
}

static bool spawn(struct player *player, const struct allocator *allocator, int socket_fd, struct error *err)
{
	AUTO_FREE char *path = private_file_path(PLAYER_FILE_NAME);
	AUTO_FREE char *preload = must_format("LD_PRELOAD=%s", allocator ? allocator->library : "");
	AUTO_FREE char **variables = make_environment(allocator, preload);
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, player->mailbox_fd, PLAYER_MAILBOX_FD);
	posix_spawn_file_actions_adddup2(&actions, socket_fd, PLAYER_SOCKET_FD);
	/* The loader complains of each library that a probe looks for in vain. In a run the allocator may speak, but
	 * not into the report. */
	if (player->mailbox->job == JOB_PROBE)
		posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
	posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
	int error = posix_spawn(&player->pid, path, &actions, NULL, (char *[]){ path, NULL }, variables);
	posix_spawn_file_actions_destroy(&actions);
	return !error || fail(err, "cannot run %s: %s", path, strerror(error));
}

bool player_start(struct player *player, const struct allocator *allocator, struct error *err)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
		return fail_errno(err, "cannot make a socket");
	player->socket_fd = ends[0];
	int far_end = set_aside(ends[1]);
	bool started = spawn(player, allocator, far_end, err);
	cleanup_close(&far_end);
	return started && await_answer(player, err);
}

bool player_play(struct player *player, struct error *err)
{
	if (TEMP_FAILURE_RETRY(send(player->socket_fd, "", 1, MSG_NOSIGNAL)) != 1)
		return explain_end(player, err);
	return await_answer(player, err);
}

bool player_read_resident(const struct player *player, struct resident *resident, struct error *err)
{
	AUTO(buffer_deinit) struct buffer status = { 0 };
	if (!proc_read(player->pid, "status", &status))
		return fail_errno(err, "cannot read /proc/%d/status", player->pid);
	uint64_t file_bytes = proc_size_bytes(&status, "RssFile:", 0);
	uint64_t now_bytes = proc_size_bytes(&status, "VmRSS:", 0);
	uint64_t highest_bytes = proc_size_bytes(&status, "VmHWM:", 0);
	if (now_bytes <= file_bytes)
		return fail(err, "/proc/%d/status shows no resident size", player->pid);
	/* Huge pages that were reserved beforehand are not counted as resident. */
	uint64_t huge_bytes = proc_size_bytes(&status, "HugetlbPages:", 0);
	*resident = (struct resident){ now_bytes - file_bytes + huge_bytes,
				       MAX(highest_bytes, now_bytes) - file_bytes + huge_bytes };
	return true;
}
