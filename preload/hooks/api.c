/* The functions of heaptrack_api.h. */
#include "preload/hooks/allocation.h"

/* A pool's names for its blocks need not be addresses, so all of their bits count. */
static const void *pool_block(const void *name)
{
	uint64_t bits = (uintptr_t)name, squeezed = (bits << 17 ^ (bits >> 47) * 0x9e3779b97f4a7c15) >> 17;
	return name ? (const void *)(squeezed << WIRE_POOL_NAME_SHIFT | WIRE_POOL_BIT) : NULL;
}

EXPORTED_HOOK(HOOK_API, void, heaptrack_malloc, void *block, size_t size)
{
	struct thread *thread = recorder_thread();
	if (thread && recorder_wants_allocation(thread, size))
		recorder_note_allocation(thread, pool_block(block), size, WIRE_MALLOC, CALL_FRAME);
	KEEP_FRAME();
}

EXPORTED_HOOK(HOOK_API, void, heaptrack_realloc, void *old, size_t size, void *block)
{
	resize_finish(resize_begin(&entry_heaptrack_realloc, pool_block(old), size, CALL_FRAME), pool_block(block),
		      size, block || size == 0, CALL_FRAME);
}

EXPORTED_HOOK(HOOK_API, void, heaptrack_free, void *block)
{
	RELEASE(heaptrack_free, pool_block(block), KEEP_FRAME());
}

static void set_paused(bool paused)
{
	if (recorder_thread() && recording_set_paused(paused))
		recorder_note(WIRE_PAUSE, paused, NULL, 0);
}

EXPORTED_HOOK(HOOK_API, void, heaptrack_pause, void)
{
	set_paused(true);
}

EXPORTED_HOOK(HOOK_API, void, heaptrack_resume, void)
{
	set_paused(false);
}

EXPORTED_HOOK(HOOK_API, void, heaptrack_mark, const char *name)
{
	recorder_note_text(WIRE_TEXT_MARK, name ? name : "");
}
