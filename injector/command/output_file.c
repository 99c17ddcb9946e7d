#include "injector/command/output_file.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/memory.h"
#include "injector/command/messages.h"

#define EXTENSION ".zst"

/* With --exec, a program can be started again before the file of its last run is finished. */
enum { RESTART_PATIENCE_MS = 3000 };

static bool has_extension(const char *name)
{
	return fnmatch("*" EXTENSION, name, 0) == 0;
}

static bool names_descriptor(const char *name)
{
	return fnmatch("@(/dev/std@(in|out|err)|/dev/fd/+([0-9])|/proc/*/fd/+([0-9]))", name, FNM_EXTMATCH) == 0;
}

bool output_is_stream(const char *name)
{
	struct stat status;
	return names_descriptor(name) ||
	       (stat(name, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode));
}

static struct buffer expand(const char *pattern, pid_t pid)
{
	char host[HOST_NAME_MAX + 1] = "";
	gethostname(host, sizeof host - 1);
	struct buffer name = { 0 };
	for (const char *letter = pattern; *letter; letter++) {
		if (letter[0] == '%' && letter[1] == 'p')
			buffer_printf(&name, "%d", pid);
		else if (letter[0] == '%' && letter[1] == 'h')
			buffer_printf(&name, "%s", host);
		else
			buffer_printf(&name, "%c", *letter);
		letter += letter[0] == '%' && (letter[1] == 'p' || letter[1] == 'h');
	}
	return name;
}

char *output_folder_name(const char *pattern, const char *program, pid_t pid)
{
	return pattern ? expand(pattern, pid).bytes : must_format("heaptrack.%s", path_base_name(program));
}

/* Old container runtimes deny the system call that AT_EACCESS takes. */
static bool can_use_folder(const char *name)
{
	const int rights = R_OK | W_OK | X_OK;
	return faccessat(AT_FDCWD, name, rights, AT_EACCESS) == 0 || (errno == EPERM && access(name, rights) == 0);
}

bool output_folder_prepare(const char *name, struct error *err)
{
	struct stat status;
	if (stat(name, &status) == 0 && !S_ISDIR(status.st_mode))
		return fail(err, "%s is not a folder; with --rotate, -o names one", name);
	AUTO_FREE char *inside = must_format("%s/.", name);
	return (make_parent_folders(inside) && can_use_folder(name)) ||
	       fail(err, "cannot write in %s: %s; choose another folder with -o", name, strerror(errno));
}

char *output_file_name(const char *pattern, const char *program, pid_t pid)
{
	if (!pattern)
		return must_format("heaptrack.%s.%d" EXTENSION, path_base_name(program), pid);
	struct buffer name = expand(pattern, pid);
	if (!name.length || (!has_extension(name.bytes) && !output_is_stream(name.bytes)))
		buffer_printf(&name, EXTENSION);
	return name.bytes;
}

char *output_children_name(const char *name, const char *program, pid_t pid)
{
	enum { NULL_MAJOR = 1, NULL_MINOR = 3 };
	struct stat status;
	if (stat(name, &status) == 0 && S_ISCHR(status.st_mode) && status.st_rdev == makedev(NULL_MAJOR, NULL_MINOR))
		return must_strdup("");
	AUTO_FREE char *default_name = output_file_name(NULL, program, pid);
	return path_of_children(has_extension(name) ? name : default_name);
}

/* Gives blocked signals their default effect for a moment, and returns one that would end the process, or 0. */
static int wait_for_signal(void)
{
	sigset_t all;
	sigfillset(&all);
	struct sigaction action;
	int number = sigtimedwait(&all, NULL, &(struct timespec){ .tv_nsec = 20000000 });
	if (number < 0 || sigaction(number, NULL, &action) != 0 || action.sa_handler == SIG_IGN)
		return 0;
	if (number == SIGTSTP)
		return raise(SIGSTOP);
	return number == SIGCHLD || number == SIGCONT || number == SIGWINCH || number == SIGURG ? 0 : number;
}

static int open_when_ready(const char *name, mode_t mode, int *ending_signal)
{
	enum { SILENT_TRIES = 50 };
	for (unsigned tries = 1;; tries++) {
		struct stat status;
		int fd = open(name, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, mode);
		if (fd >= 0) {
			fcntl(fd, F_SETFL, 0);
			return fd;
		}
		if (errno != EWOULDBLOCK && (errno != ENXIO || stat(name, &status) != 0 || !S_ISFIFO(status.st_mode)))
			return -1;
		if (tries == SILENT_TRIES)
			say("waiting for a reader of %s", name);
		if ((*ending_signal = wait_for_signal()) != 0)
			return -1;
	}
}

static bool is_locked_by_another(int fd, int patience_ms)
{
	enum { STEP_MS = 10 };
	for (; flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; usleep(STEP_MS * 1000))
		if ((patience_ms -= STEP_MS) < 0)
			return true;
	return false;
}

int output_file_open(const char *name, const struct options *options, bool *created, int *ending_signal,
		     struct error *err)
{
	struct stat status;
	*created = lstat(name, &status) != 0;
	AUTO_CLOSE int fd = make_parent_folders(name)
				    ? open_when_ready(name, options->find_leaks ? 0600 : 0666, ending_signal)
				    : -1;
	if (*ending_signal) {
		error_set(err, "signal %d (%s) ended the wait for a reader of %s", *ending_signal,
			  strsignal(*ending_signal), name);
		return -1;
	}
	if (fd < 0) {
		error_set(err, "cannot create %s: %s; choose another place with -o", name, strerror(errno));
		*created = false;
		return -1;
	}
	if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
	    is_locked_by_another(fd, options->exec ? RESTART_PATIENCE_MS : 0)) {
		error_set(err, "another heaptrack is already writing %s; choose another name with -o", name);
		return -1;
	}
	return take_fd(&fd);
}

char *absolute_path(const char *path)
{
	AUTO_FREE char *folder = *path == '/' ? NULL : get_current_dir_name();
	return folder ? must_format("%s/%s", folder, path) : must_strdup(path);
}

bool output_file_check(const char *path, struct error *err)
{
	/* The collector opens the file, and would find its own descriptor under that name. */
	if (names_descriptor(path))
		return fail(err, "%s is a descriptor, and cannot be written after the run; name a file or a FIFO",
			    path);
	AUTO_CLOSE int fd = make_parent_folders(path) ? open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600) : -1;
	struct stat status;
	if (fd >= 0)
		unlink(path);
	else if (errno != EEXIST || access(path, W_OK) != 0)
		return fail_errno(err, "cannot create %s", path);
	else if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
		return fail(err, "%s is a folder; name a file", path);
	return true;
}
