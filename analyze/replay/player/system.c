#include "analyze/replay/player/system.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/macros.h"

static struct mailbox *mailbox;

struct mailbox *system_open_mailbox(void)
{
	struct stat status;
	if (fstat(PLAYER_MAILBOX_FD, &status) != 0 || status.st_size != sizeof *mailbox)
		return NULL;
	mailbox = mmap(NULL, sizeof *mailbox, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, PLAYER_MAILBOX_FD, 0);
	return mailbox == MAP_FAILED ? NULL : mailbox;
}

void *system_map(size_t bytes)
{
	void *memory =
		mmap(NULL, MAX(bytes, 1), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	if (memory == MAP_FAILED)
		system_fail("the replay cannot map %zu bytes for itself (see ulimit -v)", bytes);
	return memory;
}

void system_fail(const char *format, ...)
{
	static atomic_flag has_failed = ATOMIC_FLAG_INIT;
	if (atomic_flag_test_and_set(&has_failed))
		for (;;)
			pause();
	va_list args;
	va_start(args, format);
	vsnprintf(mailbox->failure, sizeof mailbox->failure, format, args);
	va_end(args);
	_exit(1);
}
