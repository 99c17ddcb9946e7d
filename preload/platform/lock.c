#include "preload/platform/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <signal.h>
#include <string.h>
#include <sys/uio.h>

#include "preload/platform/system.h"

/* A lock's state is 0, or its holder's pid and perhaps this bit. */
enum { CONTENDED = 1 << 30 };

static _Atomic uint32_t own_pid;

void lock_set_own_process(uint32_t pid)
{
	own_pid = pid & (CONTENDED - 1);
}

static bool is_zombie_in_proc(uint32_t pid)
{
	char text[48] = { 0 }, *path = memcpy(text + 24, "/stat", sizeof "/stat");
	for (; pid; pid /= 10)
		*--path = (char)('0' + pid % 10);
	path = memcpy(path - strlen("/proc/"), "/proc/", sizeof "/proc/" - 1);
	long fd = SYSCALL(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	long at = SYSCALL(SYS_read, fd, text, sizeof text) - 3;
	SYSCALL(SYS_close, fd);
	/* The state follows the name, which may have brackets of its own. */
	while (at > 0 && text[at] != ')')
		at--;
	return at > 0 && text[at + 2] == 'Z';
}

/* A zombie still takes signals, and the thread that would reap it may be the one that waits. Robust and
 * priority-inheriting futexes would tell at once, but there are seccomp filters that kill for them. */
static NOINLINE bool has_ended(uint32_t pid)
{
	if (SYSCALL(SYS_tgkill, pid, pid, 0) == -ESRCH)
		return true;
	if (system_may_have_unknown_filter())
		return is_zombie_in_proc(pid);
	char byte;
	struct iovec place = { &byte, 1 };
	long result = SYSCALL(SYS_process_vm_readv, pid, &place, 1, &place, 1);
	return result == -ESRCH || (result < 0 && is_zombie_in_proc(pid));
}

static bool wait_for_lock(struct lock *lock, uint32_t pid)
{
	enum { LOOK_MS = 1000 };
	for (;;) {
		uint32_t state = lock->state, holder = state & ~CONTENDED;
		if (!atomic_compare_exchange_strong(&lock->state, &state, (holder ?: pid) | CONTENDED))
			continue;
		if (!holder)
			return true;
		state |= CONTENDED;
		if (system_wait(&lock->state, state, LOOK_MS) && holder != pid && holder != own_pid &&
		    has_ended(holder) && atomic_compare_exchange_strong(&lock->state, &state, pid | CONTENDED))
			return false;
	}
}

bool lock_acquire(struct lock *lock)
{
	/* A program may handle an overflow of its stack, but not once signals are blocked. So that must come first. */
	enum { USUAL_STACK_BYTES = 768 };
	(void)*((const volatile char *)__builtin_frame_address(0) - USUAL_STACK_BYTES);
	uint64_t all = UINT64_MAX, previous = 0;
	bool blocked = SYSCALL(SYS_rt_sigprocmask, SIG_BLOCK, &all, &previous, sizeof all) == 0;
	/* Where a filter refuses to tell, any number but 0 will do. */
	long answer = SYSCALL(SYS_getpid);
	uint32_t state = 0, pid = answer > 0 ? answer : own_pid ?: 1;
	bool is_in_order = atomic_compare_exchange_strong(&lock->state, &state, pid) || wait_for_lock(lock, pid);
	lock->signal_mask = previous;
	lock->blocked_signals = blocked;
	return is_in_order;
}

void lock_release(struct lock *lock)
{
	uint64_t previous = lock->signal_mask;
	bool blocked = lock->blocked_signals;
	if (atomic_exchange(&lock->state, 0) & CONTENDED)
		SYSCALL(SYS_futex, &lock->state, FUTEX_WAKE, 1);
	if (blocked)
		SYSCALL(SYS_rt_sigprocmask, SIG_SETMASK, &previous, NULL, sizeof previous);
}
