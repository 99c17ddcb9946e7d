#include "preload/record/interrupted_fork.h"

#include <sys/mman.h>

#include "preload/platform/system.h"
#include "preload/record/recording.h"

static void advise(const void *start, size_t bytes, int advice)
{
	uintptr_t page = ALIGN_DOWN((uintptr_t)start, machine_page_bytes());
	if (start)
		SYSCALL(SYS_madvise, page, (uintptr_t)start + bytes - page, advice);
}

/* A child must find every link from one sender to the next, so all of a thread's are kept or none. */
static bool has_interrupted_hook(const struct thread *thread)
{
	for (const struct sender *sender = thread ? &thread->sender : NULL; sender; sender = sender->spare)
		if (sender->claim)
			return true;
	return false;
}

/* Only the senders have to be wiped again later: other children never look at the rest. */
void interrupted_fork_prepare(void)
{
	struct thread *thread = thread_current_if_any();
	if (!has_interrupted_hook(thread))
		return;
	thread->is_kept_on_fork = true;
	for (struct sender *sender = &thread->sender; sender; sender = sender->spare) {
		advise(sender, sizeof *sender, MADV_KEEPONFORK);
		if (sender->claim && sender->recording) {
			advise(sender->stacks.mapping, sender->stacks.bytes, MADV_KEEPONFORK);
			advise(sender->script, scripts_sender_bytes, MADV_KEEPONFORK);
			advise(sender->recording, sizeof *sender->recording, MADV_KEEPONFORK);
			step_cache_keep_on_fork(&sender->recording->tables.steps);
		}
	}
}

void interrupted_fork_finish_in_parent(void)
{
	struct thread *thread = thread_current_if_any();
	if (!thread || !thread->is_kept_on_fork)
		return;
	thread->is_kept_on_fork = false;
	for (struct sender *sender = &thread->sender; sender; sender = sender->spare)
		advise(sender, sizeof *sender, MADV_WIPEONFORK);
}

void interrupted_fork_finish_in_child(void)
{
	struct thread *thread = thread_current_if_any();
	if (!thread || !thread->is_kept_on_fork)
		return;
	for (struct sender *sender = &thread->sender; sender; sender = sender->spare) {
		if (sender->claim && sender->recording)
			connection_replace_with_blank(&sender->recording->connection);
		sender->epoch = 0;
	}
	thread->epoch = 0;
	thread_current = NULL;
}

long interrupted_fork_finish(long child)
{
	if (child)
		interrupted_fork_finish_in_parent();
	else
		interrupted_fork_finish_in_child();
	return child;
}
