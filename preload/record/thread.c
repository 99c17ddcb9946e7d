#include "preload/record/thread.h"

#include <errno.h>

#include "preload/platform/storage.h"
#include "preload/platform/system.h"

enum { PROBES_PER_ADOPTION = 8 };

_Thread_local struct thread *thread_current;

struct thread *thread_current_if_any(void)
{
	return storage_is_usable() ? thread_current : NULL;
}

/* The link to the entry that has this thread pointer, or the empty one where it would go. */
static struct thread **find_link(struct thread_registry *registry, uintptr_t thread_pointer)
{
	size_t bucket = (thread_pointer * 0x9e3779b97f4a7c15 >> 48) % ARRAY_LENGTH(registry->by_thread_pointer);
	struct thread **link = &registry->by_thread_pointer[bucket];
	while (*link && (*link)->thread_pointer != thread_pointer)
		link = &(*link)->next_in_bucket;
	return link;
}

static void set_thread_pointer(struct thread_registry *registry, struct thread *thread, uintptr_t thread_pointer)
{
	if (thread->thread_pointer)
		*find_link(registry, thread->thread_pointer) = thread->next_in_bucket;
	thread->thread_pointer = thread_pointer;
	thread->next_in_bucket = NULL;
	*find_link(registry, thread_pointer) = thread;
}

static struct thread *find_ended(struct thread_registry *registry, pid_t pid, bool may_probe, uintptr_t thread_pointer)
{
	/* glibc reuses stacks, and with them thread pointers. */
	struct thread *predecessor = *find_link(registry, thread_pointer);
	if (predecessor || !may_probe)
		return predecessor;
	for (uint32_t i = 0; i < MIN(registry->thread_count, PROBES_PER_ADOPTION); i++) {
		struct thread *thread = registry->next_to_probe ? registry->next_to_probe : registry->threads;
		registry->next_to_probe = thread->next;
		if (SYSCALL(SYS_tgkill, pid, thread->id, 0) == -ESRCH)
			return thread;
	}
	return NULL;
}

static void *allocate_with_lane(const struct thread_registry *registry, size_t bytes)
{
	return registry->sender_count < WIRE_MAX_LANES ? system_allocate_for_good(bytes) : NULL;
}

static void add_sender(struct thread_registry *registry, struct sender *sender, pid_t pid)
{
	sender->thread_index = sender->index = registry->sender_count++;
	sender->pid = pid;
	sender->next = registry->senders;
	registry->senders = sender;
}

struct thread *thread_adopt(struct thread_registry *registry, pid_t pid)
{
	uintptr_t thread_pointer = machine_thread_pointer();
	/* A child of vfork may be in another pid namespace, from which every thread would seem to have ended. */
	bool in_own_process = SYSCALL(SYS_getpid) == pid;
	struct thread *thread = find_ended(registry, pid, in_own_process, thread_pointer);
	if (!thread) {
		if (!(thread = allocate_with_lane(registry, sizeof *thread)))
			return NULL;
		add_sender(registry, &thread->sender, pid);
		thread->next = registry->threads;
		registry->threads = thread;
		registry->thread_count++;
	}
	/* A child of vfork cannot learn its parent's thread's id. The process's own keeps the entry from being taken.
	 */
	thread->id = in_own_process ? SYSCALL(SYS_gettid) : pid;
	set_thread_pointer(registry, thread, thread_pointer);
	thread->epoch = 0;
	thread->recording = NULL;
	/* A claim stays: a coroutine that was interrupted inside a hook may go on in another thread. */
	for (struct sender *sender = &thread->sender; sender; sender = sender->spare) {
		sender->epoch = 0;
		sender->announced = false;
	}
	return thread_current = thread;
}

void thread_outdate_senders(void)
{
	struct thread *thread = thread_current_if_any();
	for (struct sender *sender = thread ? &thread->sender : NULL; sender; sender = sender->spare)
		sender_outdate(sender);
}

struct sender *thread_add_spare(struct thread_registry *registry, struct sender *last)
{
	struct sender *spare = allocate_with_lane(registry, sizeof *spare);
	if (spare) {
		add_sender(registry, spare, last->pid);
		spare->thread_index = last->thread_index;
	}
	return spare;
}
