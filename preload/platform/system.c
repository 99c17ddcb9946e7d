#include "preload/platform/system.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <time.h>

#include "common/base/macros.h"
#include "preload/platform/sandbox.h"

long system_call(long number, long a, long b, long c, long d, long e, long f)
{
	if (UNLIKELY(sandbox_is_present())) {
		struct seccomp_data call = {
			(int)number, MACHINE_AUDIT_ARCH, (uintptr_t)system_call, { a, b, c, d, e, f }
		};
		if (sandbox_judge(&call) != SANDBOX_ALLOWS)
			return -EPERM;
	}
	return machine_syscall(number, a, b, c, d, e, f);
}

static _Atomic size_t allocated_bytes;

void *system_allocate(size_t bytes)
{
	long memory =
		SYSCALL(SYS_mmap, 0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
	if (memory < 0)
		return NULL;
	if (SYSCALL(SYS_madvise, memory, bytes, MADV_WIPEONFORK) < 0) {
		system_release((void *)memory, bytes);
		return NULL;
	}
	SYSCALL(SYS_madvise, memory, bytes, MADV_NOHUGEPAGE);
	allocated_bytes += bytes;
	return (void *)memory;
}

void system_deallocate(void *memory, size_t bytes)
{
	allocated_bytes -= bytes;
	system_release(memory, bytes);
}

size_t system_allocated_bytes(void)
{
	return allocated_bytes;
}

void system_release(void *memory, size_t bytes)
{
	SYSCALL(SYS_munmap, memory, bytes);
}

/* The first page of a mapping that is handed out in pieces. A forked child sees it zeroed, and so as used up. */
struct arena {
	_Atomic size_t used_bytes;
	size_t bytes, total_bytes;
};

void *system_allocate_for_good(size_t bytes)
{
	static struct arena *_Atomic current;
	bytes = ALIGN_UP(bytes, machine_page_bytes());
	struct arena *arena = current;
	size_t offset = arena ? atomic_fetch_add(&arena->used_bytes, bytes) : 0;
	if (arena && offset + bytes <= arena->bytes)
		return (char *)arena + machine_page_bytes() + offset;
	size_t total_bytes = arena ? arena->total_bytes : 0, new_bytes = ALIGN_UP(total_bytes / 2 + 1, bytes);
	arena = system_allocate(machine_page_bytes() + new_bytes);
	if (!arena)
		return system_allocate(bytes);
	*arena = (struct arena){ bytes, new_bytes, total_bytes + new_bytes };
	current = arena;
	return (char *)arena + machine_page_bytes();
}

void system_discard(void *memory, size_t bytes)
{
	uintptr_t start = ALIGN_UP((uintptr_t)memory, machine_page_bytes());
	SYSCALL(SYS_madvise, start, ALIGN_DOWN((uintptr_t)memory + bytes, machine_page_bytes()) - start, MADV_DONTNEED);
}

static _Atomic bool may_have_unknown_filter;

void system_look_for_unknown_filter(void)
{
	may_have_unknown_filter = SYSCALL(SYS_prctl, PR_GET_SECCOMP) != 0;
}

bool system_may_have_unknown_filter(void)
{
	return may_have_unknown_filter;
}

long system_read_file(const char *path, char *text, size_t bytes)
{
	long fd = SYSCALL(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return fd;
	long length = SYSCALL(SYS_read, fd, text, bytes);
	SYSCALL(SYS_close, fd);
	return length;
}

bool system_surely_has_no_filter(void)
{
	char text[2048] = "";
	system_read_file("/proc/thread-self/status", text, sizeof text - 1);
	return strstr(text, "\nSeccomp:\t0\n");
}

enum system_access system_copy(long tid, void *to, uintptr_t from, size_t bytes)
{
	/* Some services' filters kill for this call. Without it, only an unmapping at this very moment can do harm. */
	if (!may_have_unknown_filter) {
		struct iovec local = { to, bytes }, remote = { (void *)from, bytes };
		long result = SYSCALL(SYS_process_vm_readv, tid, &local, 1, &remote, 1);
		if (result >= 0 || result == -EFAULT)
			return result == (long)bytes ? SYSTEM_READABLE : SYSTEM_UNREADABLE;
	}
	enum system_access access = system_probe(from);
	if (access == SYSTEM_READABLE)
		memcpy(to, (const void *)from, bytes);
	return access;
}

bool system_copy_or_read(long tid, void *to, uintptr_t from, size_t bytes)
{
	for (size_t done = 0, part; done < bytes; done += part) {
		part = MIN(bytes - done, MACHINE_MIN_PAGE_BYTES - (from + done) % MACHINE_MIN_PAGE_BYTES);
		enum system_access access = system_copy(tid, (char *)to + done, from + done, part);
		if (access == SYSTEM_UNREADABLE)
			return false;
		if (access == SYSTEM_UNKNOWN)
			memcpy((char *)to + done, (const void *)(from + done), part);
	}
	atomic_thread_fence(memory_order_acquire);
	return true;
}

bool system_is_shared_memory(int fd, bool guess)
{
	/* Only the files of tmpfs and hugetlbfs have seals, and those are what memfd_create and shm_open make. */
	long seals = may_have_unknown_filter ? -EPERM : SYSCALL(SYS_fcntl, fd, F_GET_SEALS);
	return seals == -EPERM ? guess : seals >= 0;
}

bool system_is_mapped(uintptr_t address)
{
	return SYSCALL(SYS_madvise, ALIGN_DOWN(address, machine_page_bytes()), 1, MADV_WILLNEED) != -ENOMEM;
}

enum system_access system_probe(uintptr_t address)
{
	/* The kernel reads the set before it rejects the operation. Few seccomp filters forbid this call. */
	uintptr_t word = ALIGN_DOWN(address, sizeof(uint64_t));
	long result = word ? SYSCALL(SYS_rt_sigprocmask, -1, word, NULL, sizeof(uint64_t)) : -EFAULT;
	return result == -EINVAL ? SYSTEM_READABLE : result == -EFAULT ? SYSTEM_UNREADABLE : SYSTEM_UNKNOWN;
}

bool system_is_writable(void *address)
{
	uint32_t nobody_waits = 0;
	return SYSCALL(SYS_futex, &nobody_waits, FUTEX_WAKE_OP_PRIVATE, 0, 0, address,
		       FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0)) >= 0;
}

static _Atomic bool had_filter_when_prepared;

bool system_prepare_barrier(void)
{
	had_filter_when_prepared = may_have_unknown_filter;
	return SYSCALL(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) == 0;
}

bool system_barrier(void)
{
	/* The collector knows nothing of a filter that the program has since installed behind libc's back. */
	bool has_new_filter = !had_filter_when_prepared && SYSCALL(SYS_prctl, PR_GET_SECCOMP) != 0;
	return !has_new_filter && SYSCALL(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED) == 0;
}

uint64_t system_time_ms(void)
{
	struct timespec now = { 0 };
	SYSCALL(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

bool system_wait(_Atomic uint32_t *word, uint32_t expected, unsigned timeout_ms)
{
	struct timespec timeout = { timeout_ms / 1000, timeout_ms % 1000 * 1000000L };
	return SYSCALL(SYS_futex, word, FUTEX_WAIT, expected, &timeout) == -ETIMEDOUT;
}

void system_wake(_Atomic uint32_t *word)
{
	SYSCALL(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}
