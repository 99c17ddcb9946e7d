#include "common/process/process_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "common/process/proc_files.h"

int process_memory_open(pid_t pid, int flags)
{
	return open(proc_path(pid, "mem").text, flags | O_CLOEXEC);
}

size_t process_memory_read(int memory_fd, uint64_t address, void *bytes, size_t length)
{
	size_t done = 0;
	while (done < length) {
		ssize_t got = TEMP_FAILURE_RETRY(pread(memory_fd, (char *)bytes + done, length - done, address + done));
		if (got <= 0)
			break;
		done += got;
	}
	return done;
}
