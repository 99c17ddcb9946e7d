#include "preload/runtimes/ruby_compaction.h"

#include "common/base/macros.h"
#include "common/protocol/wire.h"
#include "preload/platform/system.h"

/* A reader can be held up by a stalled collector. After that, a signal handler must have jumped out of it. */
enum { PATIENCE_MS = 2 * WIRE_STALL_SECONDS * 1000 };

static int (*ruby_during_gc)(void);
static const struct link_map *_Atomic ruby_module;
static _Atomic int swapped_handlers;
/* A collection updates references after it has put the handlers back. An attach may also come in the middle of one. */
static _Atomic bool may_be_finishing;
static _Atomic uint32_t *readers; /* 0 again in a forked child. */

bool ruby_compaction_watch(int (*during_gc)(void), const struct link_map *module)
{
	if (!readers && !(readers = system_allocate(sizeof *readers)))
		return false;
	ruby_during_gc = during_gc;
	may_be_finishing = true;
	ruby_module = module;
	return true;
}

bool ruby_compaction_hold_off(void)
{
	++*readers;
	if (!swapped_handlers && !(may_be_finishing && ruby_during_gc())) {
		atomic_thread_fence(memory_order_acquire); /* Ruby has read its flag with a plain load. */
		may_be_finishing = false;
		return true;
	}
	ruby_compaction_allow();
	return false;
}

void ruby_compaction_allow(void)
{
	--*readers;
}

static void wait_for_readers(void)
{
	uint32_t count;
	for (unsigned waited_ms = 0; (count = *readers) && waited_ms < PATIENCE_MS; waited_ms++)
		system_wait(readers, count, 1);
}

void ruby_compaction_note_handler(uintptr_t caller, bool saves_previous)
{
	struct address_range range;
	if (!ruby_module || libc_find_module(caller, &range) != ruby_module)
		return;
	if (swapped_handlers) {
		may_be_finishing = true;
		swapped_handlers += saves_previous ? 1 : -1;
	} else if (saves_previous && ruby_during_gc()) {
		swapped_handlers = 1;
		wait_for_readers();
	}
}
