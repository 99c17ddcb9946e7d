#include "collector/server/outputs.h"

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

void outputs_init(struct outputs *outputs, const struct control_settings *settings)
{
	*outputs = (struct outputs){ settings, .lock = PTHREAD_MUTEX_INITIALIZER };
}

bool outputs_begin(struct outputs *outputs, int fd, struct error *err)
{
	const struct control_settings *settings = outputs->settings;
	pthread_mutex_lock(&outputs->lock);
	fstat(fd, &outputs->first);
	pthread_mutex_unlock(&outputs->lock);
	if (S_ISREG(outputs->first.st_mode)) {
		if (outputs->first.st_size > 0 && ftruncate(fd, 0) != 0)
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

void outputs_note_first_closed(struct outputs *outputs)
{
	pthread_mutex_lock(&outputs->lock);
	struct stat now;
	if (stat(outputs->settings->output_path, &now) == 0 && now.st_ino == outputs->first.st_ino)
		outputs->first = now;
	outputs->first_is_closed = true;
	pthread_mutex_unlock(&outputs->lock);
}

/* While we write the file, our lock on it keeps other runs out, unless it has been removed. */
static bool has_lost_name(struct outputs *outputs)
{
	const struct stat *then = &outputs->first;
	struct stat now;
	pthread_mutex_lock(&outputs->lock);
	if (!outputs->settings->output_is_stream && then->st_ino && stat(outputs->settings->output_path, &now) == 0)
		outputs->name_is_lost |=
			now.st_ino != then->st_ino ||
			(outputs->first_is_closed && memcmp(&now.st_mtim, &then->st_mtim, sizeof now.st_mtim) != 0);
	bool is_lost = outputs->name_is_lost;
	pthread_mutex_unlock(&outputs->lock);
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

int outputs_open_child(struct outputs *outputs, const char *program, pid_t pid, char **path, struct error *err)
{
	const struct control_settings *settings = outputs->settings;
	const char *folder = settings->children_path;
	if (!*folder)
		return open_null(path, err);
	if (!has_lost_name(outputs)) {
		AUTO_CLOSE int fd = create_in(folder, file_mode(settings), program, pid, path, err);
		/* A later run takes the name before it clears the folder, so it will remove a file that passes this. */
		if (!has_lost_name(outputs))
			return take_fd(&fd);
		if (*path)
			unlink(*path);
		free(TAKE(*path));
	}
	const char *extension = strrchr(folder, '.');
	AUTO_FREE char *own_folder = must_format("%.*s.%d%s", (int)(extension - folder), folder, getpid(), extension);
	return create_in(own_folder, file_mode(settings), program, pid, path, err);
}

int outputs_pass_on(struct outputs *outputs, const char *program, pid_t pid, char **moved_path, struct error *err)
{
	const struct control_settings *settings = outputs->settings;
	if (!*settings->children_path)
		return open_null(moved_path, err);
	AUTO_FREE char *target = realpath(settings->output_path, NULL);
	if (settings->output_is_stream || !target || !S_ISREG(outputs->first.st_mode) || has_lost_name(outputs)) {
		error_set(err, "%s cannot be replaced by a new file", settings->output_path);
		return -1;
	}
	AUTO_CLOSE int placeholder = outputs_open_child(outputs, program, pid, moved_path, err);
	if (placeholder < 0)
		return -1;
	if (rename(target, *moved_path) != 0) {
		error_set_errno(err, "cannot move %s to %s", target, *moved_path);
		unlink(*moved_path);
		free(TAKE(*moved_path));
		return -1;
	}
	pthread_mutex_lock(&outputs->lock);
	mode_t mode = outputs->first.st_mode & file_mode(settings);
	int fd = open(target, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	if (fd < 0)
		error_set_errno(err, "cannot create %s", target);
	else if (fstat(fd, &outputs->first) == 0)
		flock(fd, LOCK_EX | LOCK_NB);
	pthread_mutex_unlock(&outputs->lock);
	return fd;
}
