#include "common/base/descriptors.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/select.h>

#include "common/base/cleanup.h"

static void close_one(int fd, posix_spawn_file_actions_t *actions)
{
	if (actions)
		posix_spawn_file_actions_addclose(actions, fd);
	else
		close(fd);
}

static void close_all(int first, posix_spawn_file_actions_t *actions)
{
	AUTO_CLOSEDIR DIR *open_fds = opendir("/proc/self/fd");
	/* Without the list, the usual numbers are tried. The limit may be a billion. */
	for (int fd = first; !open_fds && fd < FD_SETSIZE; fd++)
		if (fcntl(fd, F_GETFD) >= 0)
			close_one(fd, actions);
	for (const struct dirent *entry; open_fds && (entry = readdir(open_fds));) {
		int fd = (int)strtol(entry->d_name, NULL, 10);
		if (isdigit((unsigned char)*entry->d_name) && fd >= first && fd != dirfd(open_fds))
			close_one(fd, actions);
	}
}

void descriptors_close_from(int first)
{
	close_all(first, NULL);
}

void descriptors_close_in_child(posix_spawn_file_actions_t *actions, int first)
{
	close_all(first, actions);
}
