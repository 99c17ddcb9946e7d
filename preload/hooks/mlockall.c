/* mlockall(MCL_CURRENT) weighs every mapping against the limit on locked memory, ours too. Where ours tip the balance,
 * the recording moves to the FIFO, which needs far less, and failing that it gives way. The library itself and its
 * threads' entries must stay, so where those tip the balance, the user is told. */
#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "common/base/cursor.h"
#include "preload/platform/hook.h"
#include "preload/platform/own_image.h"
#include "preload/platform/storage.h"
#include "preload/platform/system.h"
#include "preload/record/recorder.h"

/* 0 if it cannot be known. */
static uint64_t mapped_bytes(void)
{
	char text[24] = "";
	system_read_file("/proc/self/statm", text, sizeof text - 1);
	struct cursor pages = cursor_over(text, sizeof text);
	return cursor_decimal(&pages) * machine_page_bytes();
}

static uint64_t bytes_over_limit(void)
{
	struct rlimit limit = { 0 };
	SYSCALL(SYS_getrlimit, RLIMIT_MEMLOCK, &limit);
	uint64_t bytes = mapped_bytes();
	return bytes - MIN(bytes, limit.rlim_cur);
}

HOOK(HOOK_ANY, int, mlockall, int flags)
{
	if (!storage_is_usable())
		return REAL(mlockall)(flags);
	int earlier_errno = errno;
	int result = REAL(mlockall)(flags);
	if (result == 0 || errno != ENOMEM)
		return result;
	struct recording_size size = recording_measure();
	uint64_t excess = bytes_over_limit(), buffer_bytes = size.allocated_bytes + size.shared_bytes;
	uint64_t own_bytes = (uintptr_t)own_end - (uintptr_t)own_start + system_allocated_bytes() + size.shared_bytes;
	if (excess > buffer_bytes && excess <= own_bytes)
		recorder_note_text(WIRE_TEXT_WARNING,
				   "its mlockall failed because of what heaptrack has mapped in it; raise ulimit -l");
	if (excess > buffer_bytes)
		return result;
	errno = earlier_errno;
	if (recording_move_to_fifo() && REAL(mlockall)(flags) == 0)
		return 0;
	recording_give_way(WIRE_STOP_LOCKED_MEMORY);
	recording_unmap_stack_caches();
	errno = earlier_errno;
	return REAL(mlockall)(flags);
}
