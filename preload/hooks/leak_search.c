#include "preload/hooks/leak_search.h"

#include <stdlib.h>
#include <sys/prctl.h>

#include "preload/hooks/allocation.h"

enum {
	/* Time during which the collector has the thread stopped does not count. */
	NAP_MS = 100,
	MOST_NAPS = 300,
	/* Larger blocks nearly always come fresh from the kernel, and reading them would fill page tables. */
	WIPE_LIMIT_BYTES = 1 << 20,
	/* Between a handler and the program: exit or quick_exit, and their loop. */
	EXIT_FRAMES = 2,
};

void leak_search_wipe(void *block, size_t size)
{
	/* Writing only where there is something leaves untouched pages as they are. */
	volatile uintptr_t *words = block;
	for (size_t i = 0; i < MIN(size, (size_t)WIPE_LIMIT_BYTES) / sizeof *words; i++)
		if (words[i])
			words[i] = 0;
}

static void describe_caller(struct thread *thread, const struct call_frame *frame, unsigned further_frames,
			    struct wire_leak_search *search)
{
	if (!walk_to_caller(&thread->walk, frame, further_frames))
		return;
	search->thread_pointer = machine_thread_pointer();
	search->stack_pointer = thread->walk.registers[REGISTER_SP];
	for (size_t i = 0; i < ARRAY_LENGTH(preserved_registers); i++)
		search->preserved[i] = thread->walk.registers[preserved_registers[i]];
}

static bool is_wanted(void)
{
	bool in_own_process;
	return (recording_inheritance.flags & WIRE_FIND_LEAKS) && recording_is_open(&in_own_process) && in_own_process;
}

static NOINLINE void hold(const struct call_frame *frame, unsigned further_frames)
{
	struct thread *thread = is_wanted() ? recorder_enter(frame) : NULL;
	if (!thread)
		return;
	struct wire_header *header = thread->lane.header;
	struct wire_leak_search *search = &header->leak_search;
	uint32_t state = WIRE_SEARCH_NOT_YET;
	/* Of several threads that exit at once, one asks and all wait. */
	if (atomic_compare_exchange_strong(&search->state, &state, WIRE_SEARCH_CLAIMED)) {
		describe_caller(thread, frame, further_frames, search);
		if (search->tracer)
			SYSCALL(SYS_prctl, PR_SET_PTRACER, search->tracer);
		search->state = WIRE_SEARCH_WANTED;
		header->asleep = 0;
		system_wake(&header->asleep);
	}
	for (int naps = 0;
	     (state = search->state) != WIRE_SEARCH_DONE && connection_is_open(header) && naps < MOST_NAPS; naps++)
		system_wait(&search->state, state, NAP_MS);
	recorder_leave(thread);
}

void leak_search_hold(const struct call_frame *frame)
{
	hold(frame, 0);
}

static void hold_in_exit(UNUSED int status, UNUSED void *argument)
{
	hold(CALL_FRAME, EXIT_FRAMES);
	KEEP_FRAME();
}

static void hold_in_quick_exit(void)
{
	hold(CALL_FRAME, EXIT_FRAMES);
	KEEP_FRAME();
}

__attribute__((constructor)) static void when_loaded(void)
{
	at_quick_exit(hold_in_quick_exit);
}

/* A handler that is added now runs after the last destructor, however late the library was loaded. */
__attribute__((destructor)) static void among_destructors(void)
{
	if (is_wanted())
		on_exit(hold_in_exit, NULL);
}
