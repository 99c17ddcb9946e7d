#include "preload/record/thread.h"

#include <errno.h>

#include "preload/platform/system.h"

enum { PROBES_PER_ADOPTION = 8 };

_Thread_local struct thread *thread_current;

/* The link to the state that has this thread pointer, or the empty one where it would go. */
static struct thread **find_link(struct thread_list *list, uintptr_t thread_pointer)
{
	size_t bucket = (thread_pointer * 0x9e3779b97f4a7c15 >> 48) % ARRAY_LENGTH(list->by_thread_pointer);
	struct thread **link = &list->by_thread_pointer[bucket];
	while (*link && (*link)->thread_pointer != thread_pointer)
		link = &(*link)->next_in_bucket;
	return link;
}

static void set_thread_pointer(struct thread_list *list, struct thread *thread, uintptr_t thread_pointer)
{
	if (thread->thread_pointer)
		*find_link(list, thread->thread_pointer) = thread->next_in_bucket;
	thread->thread_pointer = thread_pointer;
	thread->next_in_bucket = NULL;
	*find_link(list, thread_pointer) = thread;
}

static struct thread *find_ended(struct thread_list *list, uintptr_t thread_pointer)
{
	/* glibc reuses stacks, and with them thread pointers. */
	struct thread *predecessor = *find_link(list, thread_pointer);
	if (predecessor)
		return predecessor;
	long pid = SYSCALL(SYS_getpid);
	for (uint32_t i = 0; list->first && i < MIN(list->count, PROBES_PER_ADOPTION); i++) {
		struct thread *thread = list->next_to_probe ? list->next_to_probe : list->first;
		list->next_to_probe = thread->next;
		if (SYSCALL(SYS_tgkill, pid, thread->id, 0) == -ESRCH)
			return thread;
	}
	return NULL;
}

static struct thread *append_new(struct thread_list *list)
{
	struct thread *thread = list->count < WIRE_MAX_LANES ? system_allocate(sizeof *thread) : NULL;
	if (!thread)
		return NULL;
	thread->index = list->count++;
	*(list->last ? &list->last->next : &list->first) = thread;
	return list->last = thread;
}

struct thread *thread_adopt(struct thread_list *list)
{
	uintptr_t thread_pointer = machine_thread_pointer();
	struct thread *thread = find_ended(list, thread_pointer);
	if (!thread && !(thread = append_new(list)))
		return NULL;
	thread->id = SYSCALL(SYS_gettid);
	set_thread_pointer(list, thread, thread_pointer);
	thread->epoch = 0;
	thread->busy = NULL;
	thread->recording = NULL;
	thread->walk.pages = (struct readable_pages){ 0 };
	return thread_current = thread;
}

void thread_trim(struct thread *thread)
{
	_Static_assert(offsetof(struct thread, walk.fresh) < WIRE_PAGE_BYTES, "only the walk's arrays are discarded");
	system_discard((char *)thread + WIRE_PAGE_BYTES, sizeof *thread - WIRE_PAGE_BYTES);
}
