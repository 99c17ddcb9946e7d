/* The system calls that the library makes in a profiled program, for putting them to a seccomp filter beforehand. The
 * library does so for the filters that it knows of, and heaptrack before it launches or attaches. */
#pragma once

#include <linux/futex.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>

/* An argument that differs from call to call, such as an address or a descriptor. */
#define VARIES INT64_MIN

struct needed_call {
	char name[20];
	int number;
	int64_t arguments[6];
};

// clang-format off
#define NEEDED_CALL(name, ...) { #name, SYS_##name, { __VA_ARGS__ } }
// clang-format on

/* A list ends with a call that has no name. */
#define FOR_EACH_CALL(call, list) for (const struct needed_call *(call) = (list); *(call)->name; (call)++)

/* For where a filter is run on one example of the call. A descriptor is then none of the standard ones. */
static inline uint64_t needed_call_example(const struct needed_call *call, int argument)
{
	return call->arguments[argument] == VARIES ? 3 : (uint64_t)call->arguments[argument];
}

/* Without these, stacks would be cut short or the collector could not be waited for. Others may fail. */
static const struct needed_call essential_calls[] = {
	NEEDED_CALL(rt_sigprocmask, -1, VARIES, 0, 8),
	NEEDED_CALL(rt_sigprocmask, SIG_BLOCK, VARIES, VARIES, 8),
	NEEDED_CALL(rt_sigprocmask, SIG_SETMASK, VARIES, 0, 8),
	NEEDED_CALL(futex, VARIES, FUTEX_WAIT, VARIES, VARIES),
	NEEDED_CALL(futex, VARIES, FUTEX_WAKE, VARIES),
	NEEDED_CALL(clock_gettime, CLOCK_MONOTONIC, VARIES),
	NEEDED_CALL(getpid, 0),
	{ .name = "" },
};

/* What the library calls as it is loaded, and the loader does not. */
static const struct needed_call starting_calls[] = {
	NEEDED_CALL(madvise, VARIES, VARIES, MADV_WIPEONFORK),
	NEEDED_CALL(futex, VARIES, FUTEX_WAKE_OP_PRIVATE, 0, 0, VARIES, VARIES),
	{ .name = "" },
};

/* What it calls later, and can do without. */
static const struct needed_call further_calls[] = {
	NEEDED_CALL(madvise, VARIES, VARIES, MADV_NOHUGEPAGE),
	NEEDED_CALL(madvise, VARIES, VARIES, MADV_WILLNEED),
	NEEDED_CALL(prctl, PR_GET_NAME, VARIES),
	NEEDED_CALL(prctl, PR_GET_SECCOMP),
	NEEDED_CALL(prctl, PR_GET_TSC, VARIES),
	NEEDED_CALL(gettid, 0),
	NEEDED_CALL(tgkill, VARIES, VARIES, 0),
	NEEDED_CALL(fcntl, VARIES, VARIES, VARIES),
	{ .name = "" },
};

/* For hooks at the entries of an allocator's functions. */
static const struct needed_call patching_calls[] = {
	NEEDED_CALL(mprotect, VARIES, VARIES, PROT_READ | PROT_EXEC),
	NEEDED_CALL(mprotect, VARIES, VARIES, PROT_READ | PROT_WRITE | PROT_EXEC),
	{ .name = "" },
};

static const struct needed_call shared_memory_calls[] = {
	NEEDED_CALL(socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC),
	NEEDED_CALL(setsockopt, VARIES, SOL_SOCKET, SO_SNDTIMEO, VARIES, VARIES),
	NEEDED_CALL(setsockopt, VARIES, SOL_SOCKET, SO_RCVTIMEO, VARIES, VARIES),
	NEEDED_CALL(connect, VARIES, VARIES, VARIES),
	NEEDED_CALL(sendto, VARIES, VARIES, VARIES, MSG_NOSIGNAL),
	NEEDED_CALL(recvmsg, VARIES, VARIES, MSG_CMSG_CLOEXEC),
	NEEDED_CALL(mmap, 0, VARIES, PROT_READ | PROT_WRITE, MAP_SHARED, VARIES),
	NEEDED_CALL(mremap, VARIES, 0, VARIES, MREMAP_MAYMOVE),
	NEEDED_CALL(madvise, VARIES, VARIES, MADV_DONTFORK),
	NEEDED_CALL(madvise, VARIES, VARIES, MADV_DONTDUMP),
	{ .name = "" },
};

static const struct needed_call fifo_calls[] = {
	NEEDED_CALL(mknodat, VARIES, VARIES, S_IFIFO | 0600),
	NEEDED_CALL(fchmodat, VARIES, VARIES, 0600),
	NEEDED_CALL(fstat, VARIES, VARIES),
	NEEDED_CALL(fcntl, VARIES, VARIES, VARIES),
#ifdef SYS_poll
	NEEDED_CALL(poll, VARIES, 1, VARIES),
#else
	NEEDED_CALL(ppoll, VARIES, 1, VARIES),
#endif
	NEEDED_CALL(writev, VARIES, VARIES, VARIES),
	NEEDED_CALL(write, VARIES, VARIES, VARIES),
	{ .name = "" },
};
