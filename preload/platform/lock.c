#include "preload/platform/lock.h"

#include <errno.h>
#include <linux/futex.h>
#include <signal.h>
#include <string.h>
#include <sys/uio.h>

#include "common/base/cursor.h"
#include "preload/platform/system.h"

/* A child that cannot see the process whose memory it shares. It is in another pid namespace, or that process is gone.
 * Pids that differ in this bit mean nothing to one another. */
enum { STRANGER = 1 << 29 };

/* A lock's state is 0, or its holder's lock_caller() and perhaps this bit. */
enum { CONTENDED = 1 << 30 };

static const _Atomic pid_t *_Atomic own_pid_place;
static _Atomic bool may_have_children;

void lock_set_own_process(const _Atomic pid_t *pid, bool expects_children)
{
	may_have_children = expects_children;
	own_pid_place = pid;
}

void lock_expect_children(void)
{
	may_have_children = true;
}

static uint32_t own_pid(void)
{
	return own_pid_place ? *own_pid_place & (STRANGER - 1) : 0;
}

struct process_status {
	uint32_t pid, parent, thread_count;
	char state;
};

/* All zero if it cannot be read. */
static NOINLINE struct process_status read_status(const char *path)
{
	enum { PARENT_FIELD = 2, THREAD_COUNT_FIELD = 18 }; /* Counted from the name. */
	struct process_status status = { 0 };
	char text[256];
	long length = system_read_file(path, text, sizeof text), at = length - 3;
	/* The name may have brackets of its own. */
	while (at > 0 && text[at] != ')')
		at--;
	if (at <= 0)
		return status;
	struct cursor cur = cursor_over(text, length);
	status.pid = cursor_decimal(&cur);
	status.state = text[at + 2];
	for (int field = 0; at < length; at++) {
		if (text[at] != ' ' || (++field != PARENT_FIELD && field != THREAD_COUNT_FIELD))
			continue;
		cur = cursor_over(text + at + 1, length - at - 1);
		*(field == PARENT_FIELD ? &status.parent : &status.thread_count) = cursor_decimal(&cur);
	}
	return status;
}

static bool is_zombie_in_proc(uint32_t pid)
{
	char text[32], *path = memcpy(text + 24, "/stat", sizeof "/stat");
	for (; pid; pid /= 10)
		*--path = (char)('0' + pid % 10);
	struct process_status status = read_status(memcpy(path - strlen("/proc/"), "/proc/", sizeof "/proc/" - 1));
	/* A process whose first thread has left shows as a zombie while the others run on. */
	return status.state == 'Z' && status.thread_count == 1;
}

static bool is_in_parents_namespace(uint32_t pid)
{
	struct process_status status = read_status("/proc/self/stat");
	return status.pid == pid && status.parent;
}

static bool is_unknown(uint32_t pid)
{
	return SYSCALL(SYS_tgkill, pid, pid, 0) == -ESRCH;
}

bool lock_caller_is_stranger(uint32_t caller)
{
	return caller & STRANGER;
}

bool lock_caller_is_gone(uint32_t other, uint32_t caller)
{
	return other != caller && !((other ^ caller) & STRANGER) && is_unknown(other & ~STRANGER);
}

/* The parent's pid nearly always settles it, and a filter that comes unseen forbids that far less often than a signal.
 * A filter from before the recording has been tried on the signal alone. */
static bool is_stranger_to(uint32_t own)
{
	long parent = system_may_have_unknown_filter() ? -EPERM : SYSCALL(SYS_getppid);
	return parent != own && (!parent || is_unknown(own));
}

uint32_t lock_caller(void)
{
	/* Where a filter refuses to tell, any number but 0 will do. */
	long answer = SYSCALL(SYS_getpid);
	uint32_t own = own_pid(), pid = answer > 0 ? answer : own ?: 1;
	return UNLIKELY(pid != own) && own && is_stranger_to(own) ? pid | STRANGER : pid;
}

/* A zombie still takes signals, and the thread that would reap it may be the one that waits. Robust and
 * priority-inheriting futexes would tell at once, but there are seccomp filters that kill for them. */
static bool has_ended(uint32_t pid)
{
	if (is_unknown(pid))
		return true;
	if (system_may_have_unknown_filter())
		return is_zombie_in_proc(pid);
	/* After an exec, or once the pid is used again, the process of that number has other memory. */
	uint64_t token = ~(uintptr_t)&token ^ system_time_ms(), copy = 0;
	struct iovec local = { &copy, sizeof copy }, remote = { &token, sizeof token };
	long result = SYSCALL(SYS_process_vm_readv, pid, &local, 1, &remote, 1);
	if (result >= 0 || result == -EFAULT)
		return copy != token;
	return (result == -ESRCH && pid != own_pid()) || is_zombie_in_proc(pid);
}

static NOINLINE bool is_abandoned(uint32_t holder, uint32_t waiter)
{
	if (holder == waiter || (holder & STRANGER))
		return false;
	bool needs_proof = holder == own_pid() || (waiter & STRANGER);
	return (!needs_proof || is_in_parents_namespace(waiter & ~STRANGER)) && has_ended(holder);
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
		if (system_wait(&lock->state, state, LOOK_MS) && is_abandoned(holder, pid) &&
		    atomic_compare_exchange_strong(&lock->state, &state, pid | CONTENDED))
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
	uint32_t state = 0, pid = (may_have_children ? 0 : own_pid()) ?: lock_caller();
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

bool lock_is_held_by_child(const struct lock *lock)
{
	return (lock->state & ~CONTENDED) != own_pid();
}
