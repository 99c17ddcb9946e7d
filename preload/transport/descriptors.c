#include "preload/transport/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "preload/platform/lock.h"
#include "preload/platform/system.h"

_Atomic int descriptor_numbers[2];

static struct lock lock;
static char path[SESSION_MAX_BYTES + sizeof FIFO_FOLDER_SUFFIX + FIFO_NAME_BYTES], *name_in_path;
static long passing_fd = -1; /* Open only while the lock is held. */
static uint64_t id;
static _Atomic long owner;
static struct stat identities[2];
static bool was_abandoned;

static void take_lock(void)
{
	if (LIKELY(lock_acquire(&lock)))
		return;
	was_abandoned = true;
	/* The number was the killed child's. Here it may be one of the program's. */
	passing_fd = -1;
}

bool descriptors_were_abandoned(void)
{
	return was_abandoned;
}

void descriptors_forget_parent(void)
{
	/* Another thread may have held it when this process was forked. */
	lock = (struct lock){ 0 };
	owner = 0;
	passing_fd = -1;
	descriptors_close();
}

uint64_t descriptors_begin(const char *session)
{
	take_lock();
	was_abandoned = false;
	owner = SYSCALL(SYS_getpid);
	name_in_path = stpcpy(stpcpy(path, session + SESSION_PATH_AT), FIFO_FOLDER_SUFFIX "/");
	/* Processes in other pid namespaces may have the same number, but hardly at the same time. */
	return id = (uint64_t)owner << 42 ^ system_time_ms() << 10 ^ ((uintptr_t)&id >> 12 & 1023);
}

long descriptors_open(const char *name, enum fifo_role role, int flags)
{
	if (name)
		memcpy(name_in_path, name, strlen(name) + 1);
	else
		fifo_name(name_in_path, id, role);
	/* The program's umask may be anything. */
	if ((flags & O_CREAT) && SYSCALL(SYS_mknodat, AT_FDCWD, path, S_IFIFO | 0600) == 0)
		SYSCALL(SYS_fchmodat, AT_FDCWD, path, 0600);
	return SYSCALL(SYS_openat, AT_FDCWD, path, (flags & ~O_CREAT) | O_NONBLOCK | O_CLOEXEC | O_NOFOLLOW);
}

long descriptors_lock(void)
{
	take_lock();
	return descriptors_get(FIFO_EVENTS);
}

void descriptors_unlock(void)
{
	if (passing_fd >= 0)
		SYSCALL(SYS_close, passing_fd);
	passing_fd = -1;
	lock_release(&lock);
}

static bool is_ours(enum fifo_role role)
{
	struct stat status;
	return descriptor_numbers[role] && SYSCALL(SYS_fstat, descriptor_numbers[role], &status) == 0 &&
	       status.st_ino == identities[role].st_ino && status.st_dev == identities[role].st_dev;
}

bool descriptors_still_has(int number)
{
	return is_ours(number == descriptor_numbers[FIFO_EVENTS] ? FIFO_EVENTS : FIFO_REPLIES);
}

/* Near the limit, or near the most that select() can take: a higher number would only enlarge the kernel's table. */
static long move_up(long fd)
{
	enum { LOWEST = 3, HIGHEST = 1024, HEADROOM = 8 };
	struct rlimit limit = { 0 };
	SYSCALL(SYS_prlimit64, 0, RLIMIT_NOFILE, NULL, &limit);
	long first = (long)MIN(limit.rlim_cur, HIGHEST) - HEADROOM;
	long moved = SYSCALL(SYS_fcntl, fd, F_DUPFD_CLOEXEC, MAX(first, LOWEST));
	if (moved < 0)
		moved = SYSCALL(SYS_fcntl, fd, F_DUPFD_CLOEXEC, LOWEST);
	SYSCALL(SYS_close, fd);
	return moved;
}

long descriptors_get(enum fifo_role role)
{
	if (is_ours(role)) {
		/* The program may have made it blocking, and we hold signals back. */
		SYSCALL(SYS_fcntl, descriptor_numbers[role], F_SETFL, O_NONBLOCK);
		return descriptor_numbers[role];
	}
	if (!id)
		return -ESRCH;
	if (SYSCALL(SYS_getpid) != owner) {
		/* A child of vfork shares our lanes but not our descriptors. Later records would depend on one that it
		 * dropped. */
		if (role == FIFO_EVENTS && passing_fd < 0)
			passing_fd = descriptors_open(NULL, role, O_RDWR);
		return role == FIFO_EVENTS && passing_fd >= 0 ? passing_fd : -ESRCH;
	}
	descriptor_numbers[role] = 0;
	/* Being a reader of the events ourselves, we can never get a SIGPIPE. */
	long fd = descriptors_open(NULL, role, role == FIFO_EVENTS ? O_RDWR : O_RDONLY);
	if (fd < 0 || (fd = move_up(fd)) < 0)
		return fd;
	long result = SYSCALL(SYS_fstat, fd, &identities[role]);
	if (result < 0) {
		SYSCALL(SYS_close, fd);
		return result;
	}
	descriptor_numbers[role] = (int)fd;
	return fd;
}

void descriptors_close(void)
{
	id = 0;
	for (enum fifo_role role = FIFO_EVENTS; role <= FIFO_REPLIES; role++) {
		if (is_ours(role))
			SYSCALL(SYS_close, descriptor_numbers[role]);
		descriptor_numbers[role] = 0;
	}
}

void descriptors_vacate(int number)
{
	if (SYSCALL(SYS_getpid) != owner)
		return;
	take_lock();
	for (enum fifo_role role = FIFO_EVENTS; role <= FIFO_REPLIES; role++) {
		if (descriptor_numbers[role] != number)
			continue;
		long moved = is_ours(role) ? move_up(number) : -EBADF;
		descriptor_numbers[role] = (int)MAX(moved, 0);
	}
	descriptors_unlock();
}
