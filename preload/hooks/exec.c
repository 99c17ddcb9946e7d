/* Passes the recording on to the programs that this one runs, whatever it has done to their environment. */
#include "preload/hooks/exec.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "preload/hooks/arguments.h"
#include "preload/hooks/environment.h"
#include "preload/hooks/executable.h"
#include "preload/hooks/scratch.h"
#include "preload/platform/hook.h"
#include "preload/platform/sandbox.h"
#include "preload/platform/system.h"
#include "preload/record/recorder.h"

#define SANDBOX_REASON "a seccomp filter forbids calls that heaptrack needs; turn the sandbox off"
#define RESTART_REASON "it keeps restarting itself without heaptrack's library; attach to it with -p"
#define OWN_BUILD (LIBC_IS_MUSL ? BUILD_FOR_MUSL : BUILD_FOR_GLIBC)

struct launch {
	int (*run)(const struct launch *launch, char *const *environment);
	int folder_fd, flags;
	const char *path;
	bool search;
	char *const *arguments;
	/* Only for posix_spawn, which returns 0 when it works. */
	int (*spawn)(pid_t *, const char *, const posix_spawn_file_actions_t *, const posix_spawnattr_t *,
		     char *const *, char *const *);
	pid_t *pid; /* Or room for a pidfd. */
	const posix_spawn_file_actions_t *actions;
	const posix_spawnattr_t *attributes;
	enum environment_build build; /* Known once the program has been inspected. */
};

static NOINLINE bool library_is_readable(enum environment_build build)
{
	bool for_musl = build == BUILD_FOR_MUSL;
	const char *path = recording_inheritance.library_path;
	SCRATCH(scratch);
	char *longer = for_musl ? scratch_take(&scratch, strlen(path) + sizeof PRELOAD_MUSL_SUFFIX) : NULL;
	if (longer)
		stpcpy(stpcpy(longer, path), PRELOAD_MUSL_SUFFIX);
	return SYSCALL(SYS_faccessat, AT_FDCWD, for_musl ? longer : path, R_OK) == 0;
}

/* On a system of musl, a loader with glibc's name may be a shim that runs musl's. */
static enum environment_build build_for(enum executable_type type)
{
	if (type == EXECUTABLE_OTHER_LIBC)
		return LIBC_IS_MUSL ? BUILD_ONLY_FOR_GLIBC : BUILD_FOR_MUSL;
	bool may_meet_musl = type == EXECUTABLE_STATIC || type == EXECUTABLE_UNKNOWN;
	return may_meet_musl && !LIBC_IS_MUSL ? BUILD_ONLY_FOR_GLIBC : OWN_BUILD;
}

static bool can_load_us(enum executable_type type)
{
	return type != EXECUTABLE_FOREIGN && type != EXECUTABLE_OLD_GLIBC;
}

static void note_unrecorded(const char *path, const char *reason)
{
	enum { SHOWN_BYTES = 200 };
	char text[2 * SHOWN_BYTES];
	stpcpy(stpcpy(mempcpy(text, path, strnlen(path, SHOWN_BYTES)), " is not recorded: "), reason);
	recorder_note_text(WIRE_TEXT_UNRECORDED, text);
}

static const char *name_of(const struct launch *launch)
{
	return launch->path && *launch->path ? launch->path : "a program";
}

static int run_with_copy(const struct launch *launch, char *const *environment, enum environment_use use)
{
	SCRATCH(scratch);
	char **room = scratch_take(&scratch, environment_room(environment));
	if (room) {
		environment_copy(environment, use, launch->build, room);
		int result = launch->run(launch, room);
		if ((launch->spawn ? result : errno) != E2BIG)
			return result;
	}
	note_unrecorded(name_of(launch), "its environment has no room for heaptrack's variables");
	return launch->run(launch, environment);
}

/* A static program keeps the variables, for the sake of what it runs in turn. */
static int run_as(const struct launch *launch, char *const *environment, enum environment_state state,
		  enum environment_use use)
{
	if (state == ENVIRONMENT_FOREIGN || (state == ENVIRONMENT_READY && use != ENVIRONMENT_UNRECORDED))
		return launch->run(launch, environment);
	return run_with_copy(launch, environment, use);
}

static int announce_and_run(const struct launch *launch, char *const *environment, enum environment_state state,
			    bool recorded, bool replaces_us)
{
	if (replaces_us)
		recorder_note_text(WIRE_TEXT_EXEC, name_of(launch));
	enum environment_use use = replaces_us ? ENVIRONMENT_FOR_SUCCESSOR : ENVIRONMENT_FOR_CHILD;
	int result = run_as(launch, environment, state, recorded ? use : ENVIRONMENT_UNRECORDED);
	if (replaces_us)
		recorder_note_text(WIRE_TEXT_EXEC, "");
	return result;
}

static MACHINE_ALIGNS_STACK int run_recorded(struct launch *launch, char *const *environment)
{
	if (!arguments_are_readable(launch->path, launch->arguments, environment))
		return launch->run(launch, environment);
	bool in_own_process, open = recording_is_open(&in_own_process);
	bool replaces_us = in_own_process && !launch->spawn;
	enum environment_state state = environment_inspect(environment, OWN_BUILD);
	if (!open || (!replaces_us && !(recording_inheritance.flags & WIRE_FOLLOW_CHILDREN)))
		return hook_setting.preloaded ? run_as(launch, environment, state, ENVIRONMENT_UNRECORDED)
					      : launch->run(launch, environment);
	bool restarts_in_vain = replaces_us && state == ENVIRONMENT_PLAIN && environment_restarts_in_vain();
	if (restarts_in_vain ||
	    sandbox_would_kill_new_library(recording_inheritance.session[SESSION_TRANSPORT_AT] != SESSION_SHARED)) {
		note_unrecorded(name_of(launch), restarts_in_vain ? RESTART_REASON : SANDBOX_REASON);
		return announce_and_run(launch, environment, state, false, replaces_us);
	}
	enum executable_type type =
		executable_inspect(launch->folder_fd, launch->path, launch->search, launch->arguments);
	/* The actions of a spawn may change the folder, or open the descriptor that the path names. */
	if (type == EXECUTABLE_ABSENT && launch->actions && launch->path && strchr(launch->path, '/'))
		type = EXECUTABLE_UNKNOWN;
	if (type == EXECUTABLE_ABSENT)
		return launch->run(launch, environment);

	launch->build = build_for(type);
	if (launch->build != OWN_BUILD)
		state = environment_inspect(environment, launch->build);
	bool loadable = can_load_us(type) && library_is_readable(launch->build);
	const char *name = name_of(launch);
	if (state == ENVIRONMENT_FOREIGN)
		note_unrecorded(name, "it belongs to another heaptrack's recording");
	else if (type == EXECUTABLE_STATIC)
		note_unrecorded(name, "it is static; link it dynamically");
	else if (type == EXECUTABLE_FOREIGN)
		note_unrecorded(name, "it is 32-bit or for another processor; use a 64-bit build for this one");
	else if (type == EXECUTABLE_OLD_GLIBC)
		note_unrecorded(name, "its glibc is too old; run it on 2.28 or later");
	else if (!loadable && launch->build == BUILD_FOR_MUSL && library_is_readable(BUILD_FOR_GLIBC))
		note_unrecorded(
			name,
			"it uses musl, and heaptrack was built without that; on x86-64, install musl-tools and build it again");
	else if (!loadable)
		note_unrecorded(name,
				"it cannot read heaptrack's library; install heaptrack where it can, or attach to it");
	bool expected = !replaces_us && loadable && type != EXECUTABLE_STATIC && state != ENVIRONMENT_FOREIGN;
	if (expected)
		loadable = recording_expect_child(1);
	int result = announce_and_run(launch, environment, state, loadable, replaces_us);
	if (expected && result != 0)
		recording_expect_child(-1);
	return result;
}

static int run_execve(const struct launch *launch, char *const *environment);
static int run_execv(const struct launch *launch, char *const *environment);
static int run_execveat(const struct launch *launch, char *const *environment);
static int run_fexecve(const struct launch *launch, char *const *environment);
static int run_spawn(const struct launch *launch, char *const *environment);

static int exec(const char *path, bool search, char *const *arguments, char *const *environment)
{
	struct launch launch = { run_execve, AT_FDCWD, .path = path, .search = search, .arguments = arguments };
	return run_recorded(&launch, environment);
}

HOOK(HOOK_ANY, int, execve, const char *path, char *const *arguments, char *const *environment)
{
	return exec(path, false, arguments, environment);
}

HOOK(HOOK_ANY, int, execvpe, const char *path, char *const *arguments, char *const *environment)
{
	return exec(path, true, arguments, environment);
}

HOOK(HOOK_ANY, int, execv, const char *path, char *const *arguments)
{
	return run_recorded(&(struct launch){ run_execv, AT_FDCWD, .path = path, .arguments = arguments }, environ);
}

HOOK(HOOK_ANY, int, execvp, const char *path, char *const *arguments)
{
	struct launch launch = { run_execv, AT_FDCWD, .path = path, .search = true, .arguments = arguments };
	return run_recorded(&launch, environ);
}

static int exec_list(const char *path, bool search, bool ends_in_environment, const char *first, va_list rest)
{
	size_t count = 0;
	va_list counting;
	va_copy(counting, rest);
	for (const char *argument = first; argument; argument = va_arg(counting, const char *))
		count++;
	va_end(counting);
	char *arguments[count + 1];
	arguments[0] = (char *)first;
	for (size_t i = 1; i <= count; i++)
		arguments[i] = va_arg(rest, char *);
	return exec(path, search, arguments, ends_in_environment ? va_arg(rest, char *const *) : environ);
}

#define EXECL_LIKE(name, search, ends_in_environment) \
	HOOK(HOOK_ANY, int, name, const char *path, const char *first, ...) \
	{ \
		va_list rest; \
		va_start(rest, first); \
		int result = exec_list(path, search, ends_in_environment, first, rest); \
		va_end(rest); \
		return result; \
	}

#define SPAWN_LIKE(name, searches) SPAWN_LIKE_AS(HOOK_ANY, #name, name, searches)

#define SPAWN_LIKE_AS(scope, symbol, name, searches) \
	HOOK_AS(scope, symbol, int, name, pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions, \
		const posix_spawnattr_t *attributes, char *const *arguments, char *const *environment) \
	{ \
		struct launch launch = { run_spawn,  AT_FDCWD, 0,       path,       searches, arguments, \
					 REAL(name), pid,      actions, attributes, OWN_BUILD }; \
		return run_recorded(&launch, environment); \
	}

// clang-format off
EXECL_LIKE(execl, false, false)
EXECL_LIKE(execlp, true, false)
EXECL_LIKE(execle, false, true)
SPAWN_LIKE(posix_spawn, false)
SPAWN_LIKE(posix_spawnp, true)
SPAWN_LIKE_AS(HOOK_OLDER_VERSION, "posix_spawn", older_posix_spawn, false)
SPAWN_LIKE_AS(HOOK_OLDER_VERSION, "posix_spawnp", older_posix_spawnp, true)
SPAWN_LIKE(pidfd_spawn, false)
SPAWN_LIKE(pidfd_spawnp, true)

HOOK(HOOK_ANY, int, fexecve, int fd, char *const *arguments, char *const *environment)
// clang-format on
{
	/* Unlike the kernel, glibc refuses this. */
	if (!environment && !LIBC_IS_MUSL)
		return REAL(fexecve)(fd, arguments, environment);
	return run_recorded(&(struct launch){ run_fexecve, fd, .path = "", .arguments = arguments }, environment);
}

HOOK(HOOK_ANY, int, execveat, int fd, const char *path, char *const *arguments, char *const *environment, int flags)
{
	return run_recorded(&(struct launch){ run_execveat, fd, flags, path, .arguments = arguments }, environment);
}

static int run_execve(const struct launch *launch, char *const *environment)
{
	return (launch->search ? REAL(execvpe) : REAL(execve))(launch->path, launch->arguments, environment);
}

/* Another preloaded library may have its own execv or execvp, which must not be passed over without need. */
static int run_execv(const struct launch *launch, char *const *environment)
{
	if (environment != environ)
		return run_execve(launch, environment);
	return (launch->search ? REAL(execvp) : REAL(execv))(launch->path, launch->arguments);
}

static int run_execveat(const struct launch *launch, char *const *environment)
{
	return REAL(execveat)(launch->folder_fd, launch->path, launch->arguments, environment, launch->flags);
}

static int run_fexecve(const struct launch *launch, char *const *environment)
{
	return REAL(fexecve)(launch->folder_fd, launch->arguments, environment);
}

static int run_spawn(const struct launch *launch, char *const *environment)
{
	return launch->spawn(launch->pid, launch->path, launch->actions, launch->attributes, launch->arguments,
			     environment);
}

/* These two pass over other libraries' wrappers, as the caller has asked. */
static int run_raw_execve(const struct launch *launch, char *const *environment)
{
	errno = (int)-machine_syscall(SYS_execve, (long)launch->path, (long)launch->arguments, (long)environment, 0, 0,
				      0);
	return -1;
}

static int run_raw_execveat(const struct launch *launch, char *const *environment)
{
	errno = (int)-machine_syscall(SYS_execveat, launch->folder_fd, (long)launch->path, (long)launch->arguments,
				      (long)environment, launch->flags, 0);
	return -1;
}

long exec_by_number(long number, int folder_fd, const char *path, char *const *arguments, char *const *environment,
		    int flags)
{
	struct launch launch = { number == SYS_execve ? run_raw_execve : run_raw_execveat, folder_fd, flags, path,
				 .arguments = arguments };
	return run_recorded(&launch, environment);
}

/* For good, and with the old array left as it is, since other threads may be reading it. */
static void take_library_out_of_environ(void)
{
	if (!libc_find_variable(environ, SESSION_VARIABLE) ||
	    environment_inspect(environ, OWN_BUILD) == ENVIRONMENT_FOREIGN)
		return;
	long room = SYSCALL(SYS_mmap, 0, environment_room(environ), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			    -1, 0);
	if (room < 0)
		return;
	environment_copy(environ, ENVIRONMENT_UNRECORDED, OWN_BUILD, (char **)room);
	__atomic_store_n(&environ, (char **)room, __ATOMIC_RELEASE);
}

/* libc starts these shells with `environ`, out of our reach. If that lacks the variables, the shell sets them. */
static const char *shell_command(const char *command, struct scratch *scratch)
{
	size_t max_argument_bytes = 32 * machine_page_bytes();
	if (sandbox_would_kill_new_library(recording_inheritance.session[SESSION_TRANSPORT_AT] != SESSION_SHARED)) {
		note_unrecorded("sh", SANDBOX_REASON);
		take_library_out_of_environ();
		return command;
	}
	/* The library's other build would record nothing. */
	enum executable_type shell = executable_inspect(AT_FDCWD, "/bin/sh", false, NULL);
	if (shell == EXECUTABLE_OTHER_LIBC || !can_load_us(shell))
		take_library_out_of_environ();
	enum environment_build build = shell == EXECUTABLE_OTHER_LIBC ? build_for(shell) : OWN_BUILD;
	bool in_own_process;
	if (!command || !(recording_inheritance.flags & WIRE_FOLLOW_CHILDREN))
		return command;
	if (!recording_is_open(&in_own_process)) {
		/* Each shell would wait for a collector that may be frozen. */
		if (recording_inheritance.has_stalled)
			take_library_out_of_environ();
		return command;
	}
	/* The shell itself would open a socket before it got to the command. */
	if (!sandbox_allows_shared_memory() && environment_inspect(environ, build) == ENVIRONMENT_PLAIN)
		take_library_out_of_environ();
	enum environment_state state = environment_inspect(environ, build);
	if (state == ENVIRONMENT_READY && !recording_expect_child(1))
		take_library_out_of_environ();
	if (state != ENVIRONMENT_PLAIN)
		return command;
	size_t bytes = environment_command_room(command);
	char *room = bytes < max_argument_bytes && can_load_us(shell) && library_is_readable(build)
			     ? scratch_take(scratch, bytes)
			     : NULL;
	if (room && environment_prefix_command(command, build, room))
		return room;
	note_unrecorded("sh", "heaptrack's variables cannot be put in front of its command");
	return command;
}

HOOK(HOOK_ANY, int, system, const char *command)
{
	SCRATCH(scratch);
	return REAL(system)(shell_command(command, &scratch));
}

HOOK(HOOK_ANY, FILE *, popen, const char *command, const char *mode)
{
	SCRATCH(scratch);
	return REAL(popen)(shell_command(command, &scratch), mode);
}
