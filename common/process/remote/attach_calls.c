#include "common/process/remote/attach_calls.h"

#include <fcntl.h>
#include <linux/membarrier.h>
#include <sys/random.h>

#include "common/base/macros.h"
#include "common/process/own_filter.h"

enum { READ_WRITE = PROT_READ | PROT_WRITE, MAP_SEGMENT = MAP_PRIVATE | MAP_FIXED | MAP_DENYWRITE };

static const struct needed_call loading_calls[] = {
	/* The stub's. */
	NEEDED_CALL(mmap, 0, VARIES, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1),
	NEEDED_CALL(munmap, VARIES, VARIES),
	NEEDED_CALL(close, VARIES),
	/* The loader's. */
	NEEDED_CALL(read, VARIES, VARIES, VARIES),
	NEEDED_CALL(mmap, 0, VARIES, PROT_READ, MAP_PRIVATE | MAP_DENYWRITE, VARIES),
	NEEDED_CALL(mmap, VARIES, VARIES, PROT_READ | PROT_EXEC, MAP_SEGMENT, VARIES, VARIES),
	NEEDED_CALL(mmap, VARIES, VARIES, PROT_READ, MAP_SEGMENT, VARIES, VARIES),
	NEEDED_CALL(mmap, VARIES, VARIES, READ_WRITE, MAP_SEGMENT, VARIES, VARIES),
	NEEDED_CALL(mmap, VARIES, VARIES, READ_WRITE, MAP_PRIVATE | MAP_FIXED | MAP_ANONYMOUS, -1),
	NEEDED_CALL(mprotect, VARIES, VARIES, PROT_READ),
	{ .name = "" },
};

/* It depends on the process whether these are made, so only a kill for them counts. */
static const struct needed_call possible_calls[] = {
	/* Those of malloc, which the thread may never have called before. */
	NEEDED_CALL(brk, VARIES),
	NEEDED_CALL(getrandom, VARIES, VARIES, GRND_NONBLOCK),
	NEEDED_CALL(mmap, VARIES, VARIES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1),
	NEEDED_CALL(mmap, 0, VARIES, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1),
	NEEDED_CALL(mprotect, VARIES, VARIES, READ_WRITE),
	NEEDED_CALL(futex, VARIES, FUTEX_WAIT_PRIVATE, VARIES),
	NEEDED_CALL(futex, VARIES, FUTEX_WAKE_PRIVATE, VARIES),
	/* The loader's. Which kind of stat it uses depends on the version of glibc. */
	NEEDED_CALL(openat, VARIES, VARIES, O_RDONLY | O_CLOEXEC),
	NEEDED_CALL(newfstatat, VARIES, VARIES, VARIES, AT_EMPTY_PATH),
	NEEDED_CALL(fstat, VARIES, VARIES),
	/* The library's, to find out whether it can make code. */
	NEEDED_CALL(mprotect, VARIES, VARIES, PROT_READ | PROT_EXEC),
	{ .name = "" },
};

/* Without membarrier, musl's dlopen would interrupt every other thread with a signal. */
static const struct needed_call musl_calls[] = {
#ifdef SYS_open
	NEEDED_CALL(open, VARIES, O_RDONLY | O_CLOEXEC),
#endif
	NEEDED_CALL(fcntl, VARIES, F_SETFD, FD_CLOEXEC),
	NEEDED_CALL(membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED),
	{ .name = "" },
};

const char *attach_calls_find_for_musl(const struct seccomp_filters *filters, enum seccomp_verdict verdict)
{
	return seccomp_first_call(filters, musl_calls, verdict);
}

/* Without a copy of the filters, neither the library nor borrow_system_call() can avoid these. */
static const struct needed_call unguarded_calls[] = {
	NEEDED_CALL(tkill, VARIES, VARIES),
	NEEDED_CALL(prlimit64, 0, VARIES, 0, VARIES),
	NEEDED_CALL(memfd_create, VARIES, MFD_CLOEXEC),
	NEEDED_CALL(pwrite64, VARIES, VARIES, VARIES, VARIES),
	{ .name = "" },
};

const char *attach_calls_find(const struct seccomp_filters *filters, bool needs_fifo, enum seccomp_verdict verdict)
{
	const struct needed_call *const lists[] = { loading_calls, essential_calls, possible_calls, starting_calls };
	for (size_t i = 0; i < ARRAY_LENGTH(lists); i++) {
		const char *name =
			seccomp_first_call(filters, lists[i], lists[i] == possible_calls ? SECCOMP_MAY_KILL : verdict);
		if (name)
			return name;
	}
	const char *for_fifo = seccomp_first_call(filters, fifo_calls, verdict);
	return needs_fifo || !for_fifo ? for_fifo : seccomp_first_call(filters, shared_memory_calls, verdict);
}

bool attach_calls_pass_own_filter(bool needs_fifo, const char **forbidden)
{
	return own_filter_allows((const struct needed_call *const[]){ loading_calls, possible_calls, essential_calls,
								      starting_calls, further_calls, unguarded_calls,
								      patching_calls, fifo_calls,
								      needs_fifo ? NULL : shared_memory_calls, NULL },
				 forbidden);
}
