#include "collector/server/outputs.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/memory.h"

/* A search for leaks puts the contents of blocks in the file. */
static mode_t file_mode(const struct control_settings *settings)
{
	return settings->wire_flags & WIRE_FIND_LEAKS ? 0600 : 0666;
}

bool outputs_begin(const struct control_settings *settings, int fd, struct error *err)
{
	struct stat status;
	if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode)) {
		if (status.st_size > 0 && ftruncate(fd, 0) != 0)
			return fail_errno(err, "cannot empty %s", settings->output_path);
		if (file_mode(settings) == 0600 && fchmod(fd, 0600) != 0)
			return fail_errno(err, "cannot make %s private; choose another name with -o",
					  settings->output_path);
	}
	AUTO_FREE char *folder = path_of_children(settings->output_path);
	AUTO_CLOSEDIR DIR *children = opendir(folder);
	for (const struct dirent *entry; children && (entry = readdir(children));)
		if (fnmatch("*.+([0-9]).zst", entry->d_name, FNM_EXTMATCH) == 0)
			unlinkat(dirfd(children), entry->d_name, 0);
	if (children)
		rmdir(folder);
	return true;
}

int outputs_open_child(const struct control_settings *settings, const char *program, pid_t pid, char **path,
		       struct error *err)
{
	AUTO_FREE char *folder = path_of_children(settings->output_path);
	mkdir(folder, 0777);
	/* One process can run the same program twice, and pids are reused. */
	for (unsigned rank = 1;; rank++) {
		*path = rank == 1 ? must_format("%s/%s.%d.zst", folder, program, pid)
				  : must_format("%s/%s-%u.%d.zst", folder, program, rank, pid);
		int fd = open(*path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, file_mode(settings));
		if (fd >= 0)
			return fd;
		bool taken = errno == EEXIST;
		error_set_errno(err, "cannot create %s", *path);
		free(TAKE(*path));
		if (!taken)
			return -1;
	}
}

int outputs_pass_on(const struct control_settings *settings, const char *program, pid_t pid, char **moved_path,
		    struct error *err)
{
	AUTO_FREE char *target = realpath(settings->output_path, NULL);
	struct stat status;
	if (!target || stat(target, &status) != 0 || !S_ISREG(status.st_mode)) {
		error_set(err, "%s is not a regular file", settings->output_path);
		return -1;
	}
	AUTO_CLOSE int placeholder = outputs_open_child(settings, program, pid, moved_path, err);
	if (placeholder < 0)
		return -1;
	if (rename(target, *moved_path) != 0) {
		error_set_errno(err, "cannot move %s to %s", target, *moved_path);
		unlink(*moved_path);
		free(TAKE(*moved_path));
		return -1;
	}
	int fd = open(target, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, status.st_mode & 0777);
	if (fd < 0)
		error_set_errno(err, "cannot create %s", target);
	else
		flock(fd, LOCK_EX | LOCK_NB);
	return fd;
}
