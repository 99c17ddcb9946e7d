#include "collector/server/output_files.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/base/memory.h"

/* A search for leaks puts the contents of blocks in the file. */
static mode_t file_mode(const struct control_settings *settings)
{
	return settings->wire_flags & WIRE_FIND_LEAKS ? 0600 : 0666;
}

void output_files_init(struct output_files *files, const struct control_settings *settings)
{
	*files = (struct output_files){ settings, .lock = PTHREAD_MUTEX_INITIALIZER };
}

bool output_files_begin(struct output_files *files, int fd, struct error *err)
{
	const struct control_settings *settings = files->settings;
	pthread_mutex_lock(&files->lock);
	fstat(fd, &files->first);
	pthread_mutex_unlock(&files->lock);
	if (S_ISREG(files->first.st_mode)) {
		if (files->first.st_size > 0 && ftruncate(fd, 0) != 0)
			return fail_errno(err, "cannot empty %s", settings->output_path);
		if (file_mode(settings) == 0600 && fchmod(fd, 0600) != 0)
			return fail_errno(err, "cannot make %s private; choose another name with -o",
					  settings->output_path);
	}
	AUTO_CLOSEDIR DIR *children = opendir(settings->children_path);
	for (const struct dirent *entry; children && (entry = readdir(children));)
		if (fnmatch("*.+([0-9]).zst", entry->d_name, FNM_EXTMATCH) == 0)
			unlinkat(dirfd(children), entry->d_name, 0);
	if (children)
		rmdir(settings->children_path);
	return true;
}

void output_files_note_first_closed(struct output_files *files)
{
	pthread_mutex_lock(&files->lock);
	struct stat now;
	if (stat(files->settings->output_path, &now) == 0 && now.st_ino == files->first.st_ino)
		files->first = now;
	files->first_is_closed = true;
	pthread_mutex_unlock(&files->lock);
}

/* While we write the file, our lock on it keeps other runs out, unless it has been removed. */
static bool has_lost_name(struct output_files *files)
{
	const struct stat *then = &files->first;
	struct stat now;
	pthread_mutex_lock(&files->lock);
	if (!files->settings->output_is_stream && then->st_ino && stat(files->settings->output_path, &now) == 0)
		files->name_is_lost |=
			now.st_ino != then->st_ino ||
			(files->first_is_closed && memcmp(&now.st_mtim, &then->st_mtim, sizeof now.st_mtim) != 0);
	bool is_lost = files->name_is_lost;
	pthread_mutex_unlock(&files->lock);
	return is_lost;
}

static int create_in(const char *folder, mode_t mode, const char *program, pid_t pid, char **path, struct error *err)
{
	mkdir(folder, 0777);
	/* One process can run the same program twice, and pids are reused. */
	for (unsigned rank = 1;; rank++) {
		*path = rank == 1 ? must_format("%s/%s.%d.zst", folder, program, pid)
				  : must_format("%s/%s-%u.%d.zst", folder, program, rank, pid);
		int fd = open(*path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
		if (fd >= 0)
			return fd;
		bool taken = errno == EEXIST;
		error_set_errno(err, "cannot create %s", *path);
		free(TAKE(*path));
		if (!taken)
			return -1;
	}
}

static int open_null(char **path, struct error *err)
{
	*path = must_strdup("/dev/null");
	int fd = open(*path, O_WRONLY | O_CLOEXEC);
	if (fd < 0)
		error_set_errno(err, "cannot open %s", *path);
	return fd;
}

int output_files_open_child(struct output_files *files, const char *program, pid_t pid, char **path, struct error *err)
{
	const struct control_settings *settings = files->settings;
	const char *folder = settings->children_path;
	if (!*folder)
		return open_null(path, err);
	if (!has_lost_name(files)) {
		AUTO_CLOSE int fd = create_in(folder, file_mode(settings), program, pid, path, err);
		/* A later run takes the name before it clears the folder, so it will remove a file that passes this. */
		if (!has_lost_name(files))
			return take_fd(&fd);
		if (*path)
			unlink(*path);
		free(TAKE(*path));
	}
	const char *extension = strrchr(folder, '.');
	AUTO_FREE char *own_folder = must_format("%.*s.%d%s", (int)(extension - folder), folder, getpid(), extension);
	return create_in(own_folder, file_mode(settings), program, pid, path, err);
}

int output_files_pass_on(struct output_files *files, const char *program, pid_t pid, char **moved_path,
			 struct error *err)
{
	const struct control_settings *settings = files->settings;
	if (!*settings->children_path)
		return open_null(moved_path, err);
	AUTO_FREE char *target = realpath(settings->output_path, NULL);
	if (settings->output_is_stream || !target || !S_ISREG(files->first.st_mode) || has_lost_name(files)) {
		error_set(err, "%s cannot be replaced by a new file", settings->output_path);
		return -1;
	}
	AUTO_CLOSE int placeholder = output_files_open_child(files, program, pid, moved_path, err);
	if (placeholder < 0)
		return -1;
	if (rename(target, *moved_path) != 0) {
		error_set_errno(err, "cannot move %s to %s", target, *moved_path);
		unlink(*moved_path);
		free(TAKE(*moved_path));
		return -1;
	}
	pthread_mutex_lock(&files->lock);
	mode_t mode = files->first.st_mode & file_mode(settings);
	int fd = open(target, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	if (fd < 0)
		error_set_errno(err, "cannot create %s", target);
	else if (fstat(fd, &files->first) == 0)
		flock(fd, LOCK_EX | LOCK_NB);
	pthread_mutex_unlock(&files->lock);
	return fd;
}
