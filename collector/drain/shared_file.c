#include "collector/drain/shared_file.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "common/base/cleanup.h"

/* When the owning thread dies, the kernel follows this list, for up to 2,048 entries, and marks the word at a fixed
 * distance from each. So a file's entry is on a private page just before it, out of the process's reach. */
static struct robust_list_head owned_files = { { &owned_files.list },
					       WIRE_PAGE_BYTES + offsetof(struct wire_header, owner),
					       NULL };

static struct robust_list *entry_of(const struct shared_file *file)
{
	return (struct robust_list *)(file->bytes - WIRE_PAGE_BYTES);
}

/* The file is sparse, but its length counts against the limits on file size and address space. */
static uint32_t affordable_extents(bool is_shared)
{
	struct rlimit file_size = { RLIM_INFINITY, 0 }, address_space = { RLIM_INFINITY, 0 };
	if (is_shared)
		getrlimit(RLIMIT_FSIZE, &file_size);
	getrlimit(RLIMIT_AS, &address_space);
	uint32_t count = WIRE_MAX_LANES / WIRE_EXTENT_LANES;
	while (count > 1 && (wire_extent_offset(count) > file_size.rlim_cur ||
			     wire_extent_offset(count) > address_space.rlim_cur / 16))
		count /= 2;
	return count;
}

bool shared_file_is_possible(void)
{
	AUTO_CLOSE int fd = memfd_create("heaptrack", MFD_CLOEXEC);
	return fd >= 0 ? ftruncate(fd, (off_t)wire_extent_offset(1)) == 0 : errno == EMFILE;
}

bool shared_file_init_unshared(struct shared_file *file, struct error *err)
{
	uint32_t extent_count = affordable_extents(false);
	char *entry = mmap(NULL, WIRE_PAGE_BYTES + wire_extent_offset(extent_count), PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (entry == MAP_FAILED)
		return fail_errno(err, "cannot map memory (see ulimit -v)");
	char *start = entry + WIRE_PAGE_BYTES;
	madvise(start, wire_extent_offset(extent_count), MADV_NOHUGEPAGE);
	*file = (struct shared_file){ -1, start, extent_count, .header = (struct wire_header *)start };
	return true;
}

bool shared_file_init(struct shared_file *file, struct error *err)
{
	uint32_t extent_count = affordable_extents(true);
	size_t bytes = wire_extent_offset(extent_count);
	AUTO_CLOSE int fd = memfd_create("heaptrack", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	/* A process that could shrink the file could crash the collector. */
	if (fd < 0 || fchmod(fd, 0600) != 0 || ftruncate(fd, (off_t)bytes) != 0 ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
		return fail_errno(err, "cannot make %zu bytes of shared memory (see ulimit -f and -n)", bytes);
	char *entry = mmap(NULL, WIRE_PAGE_BYTES + bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (entry == MAP_FAILED)
		return fail_errno(err, "cannot map shared memory (see ulimit -v)");
	char *start = entry + WIRE_PAGE_BYTES;
	if (mprotect(entry, WIRE_PAGE_BYTES, PROT_READ | PROT_WRITE) != 0 ||
	    mmap(start, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE | MAP_FIXED, fd, 0) == MAP_FAILED) {
		munmap(entry, WIRE_PAGE_BYTES + bytes);
		return fail_errno(err, "cannot map shared memory (see vm.max_map_count)");
	}
	madvise(start, bytes, MADV_DONTDUMP);
	*file = (struct shared_file){ take_fd(&fd), start, extent_count, .header = (struct wire_header *)start };
	file->header->extent_count = extent_count;
	return true;
}

void shared_file_deinit(struct shared_file *file)
{
	for (struct robust_list *before = &owned_files.list; before->next != &owned_files.list; before = before->next) {
		if (before->next == entry_of(file)) {
			before->next = before->next->next;
			break;
		}
	}
	munmap(entry_of(file), WIRE_PAGE_BYTES + wire_extent_offset(file->extent_count));
	cleanup_close(&file->fd);
}

void shared_file_own(struct shared_file *file)
{
	entry_of(file)->next = owned_files.list.next;
	owned_files.list.next = entry_of(file);
	file->header->owner = syscall(SYS_gettid);
	syscall(SYS_set_robust_list, &owned_files, sizeof owned_files);
}

void shared_file_close(struct shared_file *file)
{
	file->header->owner = 0;
	file->header->clock |= WIRE_CLOCK_STOPPED;
}

void shared_file_empty(struct shared_file *file)
{
	fallocate(file->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, WIRE_FILTER_OFFSET,
		  (off_t)wire_extent_offset(file->extent_count));
}

uint64_t shared_file_resident_bytes(const struct shared_file *file)
{
	struct stat status;
	return fstat(file->fd, &status) == 0 ? (uint64_t)status.st_blocks * 512 : 0;
}
