#include "injector/command/output_file.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/memory.h"

#define EXTENSION ".zst"

char *output_file_name(const char *pattern, const char *program, pid_t pid)
{
	if (!pattern)
		return must_format("heaptrack.%s.%d" EXTENSION, path_base_name(program), pid);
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
	if (name.length < strlen(EXTENSION) || strcmp(name.bytes + name.length - strlen(EXTENSION), EXTENSION) != 0)
		buffer_printf(&name, EXTENSION);
	return name.bytes;
}

int output_file_open(const char *name, bool is_private, bool *created, struct error *err)
{
	struct stat status;
	*created = lstat(name, &status) != 0;
	AUTO_CLOSE int fd = make_parent_folders(name)
				    ? open(name, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY, is_private ? 0600 : 0666)
				    : -1;
	if (fd < 0) {
		error_set(err, "cannot create %s: %s; choose another place with -o", name, strerror(errno));
		*created = false;
		return -1;
	}
	if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && flock(fd, LOCK_EX | LOCK_NB) != 0 &&
	    errno == EWOULDBLOCK) {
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
