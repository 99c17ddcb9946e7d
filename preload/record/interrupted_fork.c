#include "preload/record/interrupted_fork.h"

#include <sys/mman.h>

#include "preload/platform/system.h"
#include "preload/record/recording.h"

static struct thread *interrupted_thread(void)
{
	struct thread *thread = thread_current;
	return thread && thread->busy && thread->recording ? thread : NULL;
}

/* Only the thread's state has to be wiped again later: other children never look at the rest. */
void interrupted_fork_prepare(void)
{
	struct thread *thread = interrupted_thread();
	if (!thread)
		return;
	SYSCALL(SYS_madvise, thread, sizeof *thread, MADV_KEEPONFORK);
	SYSCALL(SYS_madvise, thread->recording, sizeof *thread->recording, MADV_KEEPONFORK);
	step_cache_keep_on_fork(&thread->recording->steps);
}

void interrupted_fork_finish_in_parent(void)
{
	struct thread *thread = interrupted_thread();
	if (thread)
		SYSCALL(SYS_madvise, thread, sizeof *thread, MADV_WIPEONFORK);
}

void interrupted_fork_finish_in_child(void)
{
	struct thread *thread = interrupted_thread();
	if (!thread)
		return;
	connection_replace_with_blank(&thread->recording->connection);
	thread->epoch = 0;
	thread_current = NULL;
}
