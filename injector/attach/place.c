#include "injector/attach/place.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/process/live_thread.h"
#include "common/process/proc_files.h"
#include "common/process/threads.h"

/* Returns -1 if the process is in the same one as we are. */
static int open_network_namespace(pid_t tid)
{
	struct proc_path path = proc_path(tid, "ns/net");
	struct stat ours, theirs;
	if (stat("/proc/self/ns/net", &ours) != 0 || stat(path.text, &theirs) != 0 || ours.st_ino == theirs.st_ino)
		return -1;
	return open(path.text, O_RDONLY | O_CLOEXEC);
}

struct session_place place_of_process(pid_t pid)
{
	THROUGH_LIVE_THREAD (tid, pid) {
		struct thread_status status;
		AUTO_CLOSE int namespace_fd = open_network_namespace(tid);
		int fd = thread_status_read(tid, &status) ? open(proc_path(tid, "root").text, O_PATH | O_CLOEXEC) : -1;
		if (fd >= 0)
			return (struct session_place){ take_fd(&namespace_fd), true, fd, status.uids[1] };
	}
	return (struct session_place){ -1, true, -1, geteuid() };
}

void place_deinit(struct session_place *place)
{
	cleanup_close(&place->network_namespace_fd);
	cleanup_close(&place->root_fd);
}
