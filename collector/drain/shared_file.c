#include "collector/drain/shared_file.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>

#include "common/base/cleanup.h"

/* The file is sparse, but its length counts against the limits on file size and address space. */
static uint32_t affordable_extents(void)
{
	struct rlimit file_size = { RLIM_INFINITY, 0 }, address_space = { RLIM_INFINITY, 0 };
	getrlimit(RLIMIT_FSIZE, &file_size);
	getrlimit(RLIMIT_AS, &address_space);
	uint32_t count = WIRE_MAX_LANES / WIRE_EXTENT_LANES;
	while (count > 1 && (wire_extent_offset(count) > file_size.rlim_cur ||
			     wire_extent_offset(count) > address_space.rlim_cur / 16))
		count /= 2;
	return count;
}

bool shared_file_init(struct shared_file *file, struct error *err)
{
	uint32_t extent_count = affordable_extents();
	size_t bytes = wire_extent_offset(extent_count);
	AUTO_CLOSE int fd = memfd_create("heaptrack", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	/* A process that could shrink the file could crash the collector. */
	if (fd < 0 || fchmod(fd, 0600) != 0 || ftruncate(fd, (off_t)bytes) != 0 ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
		return fail_errno(err, "cannot make %zu bytes of shared memory (see ulimit -f and -n)", bytes);
	char *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, fd, 0);
	if (start == MAP_FAILED)
		return fail_errno(err, "cannot map shared memory (see ulimit -v)");
	madvise(start, bytes, MADV_DONTDUMP);
	*file = (struct shared_file){ take_fd(&fd), start, extent_count, .header = (struct wire_header *)start };
	file->header->extent_count = extent_count;
	return true;
}

void shared_file_deinit(struct shared_file *file)
{
	munmap(file->bytes, wire_extent_offset(file->extent_count));
	close(file->fd);
}

void shared_file_own(struct shared_file *file)
{
	file->robust_entry.next = &file->robust_head.list;
	file->robust_head = (struct robust_list_head){
		.list.next = &file->robust_entry,
		.futex_offset = (long)((uintptr_t)&file->header->owner - (uintptr_t)&file->robust_entry),
	};
	file->header->owner = gettid();
	syscall(SYS_set_robust_list, &file->robust_head, sizeof file->robust_head);
}

void shared_file_close(struct shared_file *file)
{
	file->header->owner = 0;
	file->header->clock |= WIRE_CLOCK_STOPPED;
	file->robust_head.list.next = &file->robust_head.list;
	fallocate(file->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, WIRE_FILTER_OFFSET,
		  (off_t)wire_extent_offset(file->extent_count));
}

void shared_file_sleep(struct shared_file *file, unsigned timeout_ms)
{
	struct timespec timeout = { timeout_ms / 1000, timeout_ms % 1000 * 1000000L };
	syscall(SYS_futex, &file->header->asleep, FUTEX_WAIT, 1, &timeout);
}

void shared_file_wake_word(_Atomic uint32_t *word)
{
	if (atomic_exchange(word, 0))
		syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}

void shared_file_wake(struct shared_file *file)
{
	shared_file_wake_word(&file->header->asleep);
}

uint64_t shared_file_resident_bytes(const struct shared_file *file)
{
	struct stat status;
	return fstat(file->fd, &status) == 0 ? (uint64_t)status.st_blocks * 512 : 0;
}
