#include "common/symbols/rooted_path.h"

#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/base/memory.h"

enum { LINK_LIMIT = 40 };

static void drop_last_name(char *path)
{
	char *slash = strrchr(path, '/');
	if (slash)
		*slash = '\0';
}

/* openat2() would do this, but older kernels and many container filters lack it, and it does not give the path. */
static bool resolve(int root_fd, const char *path, char resolved[PATH_MAX])
{
	AUTO_FREE char *pending = must_strdup(path);
	int links = 0;
	resolved[0] = '\0';
	for (char *rest = pending, *name; (name = strsep(&rest, "/"));) {
		if (strcmp(name, "..") == 0) {
			drop_last_name(resolved);
			continue;
		}
		if (!*name || strcmp(name, ".") == 0)
			continue;
		size_t length = strlen(resolved);
		if (snprintf(resolved + length, PATH_MAX - length, "/%s", name) >= (int)(PATH_MAX - length))
			return false;

		char target[PATH_MAX];
		ssize_t target_length = readlinkat(root_fd, resolved + 1, target, sizeof target);
		if (target_length < 0 && errno == EINVAL)
			continue;
		if (target_length <= 0 || ++links > LINK_LIMIT)
			return false;
		resolved[target[0] == '/' ? 0 : length] = '\0';
		rest = must_format("%.*s/%s", (int)target_length, target, rest ? rest : "");
		free(pending);
		pending = rest;
	}
	return resolved[0];
}

int rooted_open(int root_fd, const char *path, char **real_path)
{
	char resolved[PATH_MAX];
	struct stat status;
	if (!resolve(root_fd, path, resolved) || fstatat(root_fd, resolved + 1, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
	    !S_ISREG(status.st_mode))
		return -1;
	int fd = openat(root_fd, resolved + 1, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
	if (fd >= 0)
		*real_path = must_strdup(resolved);
	return fd;
}
