#include "injector/launch/inherited_filter.h"

#include <string.h>
#include <sys/ptrace.h>

#include "common/process/own_filter.h"
#include "injector/command/allocator_check.h"

/* The less common of the calls that heaptrack and the collector make in every run. */
static const struct needed_call own_calls[] = {
	NEEDED_CALL(socketpair, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, VARIES),
	NEEDED_CALL(sendmsg, VARIES, VARIES, MSG_NOSIGNAL),
	NEEDED_CALL(recvmsg, VARIES, VARIES, MSG_CMSG_CLOEXEC | MSG_TRUNC),
	NEEDED_CALL(getrandom, VARIES, VARIES),
	NEEDED_CALL(memfd_create, VARIES, MFD_CLOEXEC),
	NEEDED_CALL(mkdirat, VARIES, VARIES, 0700),
	NEEDED_CALL(mknodat, VARIES, VARIES, S_IFIFO | 0600),
	NEEDED_CALL(fchmod, VARIES, 0700),
	NEEDED_CALL(flock, VARIES, VARIES),
	NEEDED_CALL(writev, VARIES, VARIES, 2),
	NEEDED_CALL(setsid, 0),
	NEEDED_CALL(signalfd4, VARIES, VARIES, 8, VARIES),
	NEEDED_CALL(eventfd2, 0, VARIES),
	NEEDED_CALL(epoll_create1, VARIES),
	{ .name = "" },
};

static const struct needed_call listening_calls[] = {
	NEEDED_CALL(bind, VARIES, VARIES, VARIES),
	NEEDED_CALL(listen, VARIES, VARIES),
	NEEDED_CALL(accept4, VARIES, 0, 0, VARIES),
	{ .name = "" },
};

static const struct needed_call searching_calls[] = {
	NEEDED_CALL(ptrace, PTRACE_SEIZE, VARIES, 0, VARIES),
	{ .name = "" },
};

bool inherited_filter_check(struct options *options, struct error *err)
{
	const struct needed_call *lists[9] = { essential_calls, starting_calls, further_calls, own_calls };
	size_t count = 4;
	lists[count++] = options->transport == TRANSPORT_FIFO ? fifo_calls : shared_memory_calls;
	if (options->transport != TRANSPORT_FIFO)
		lists[count++] = listening_calls;
	if (options->find_leaks)
		lists[count++] = searching_calls;
	lists[count++] = patching_calls;
	const char *forbidden;
	if (own_filter_allows(lists, &forbidden) || !forbidden)
		return true;
	if (strcmp(forbidden, patching_calls[0].name) == 0 && !allocator_check_found_one()) {
		options->hooks = "none";
		return true;
	}
	return fail(
		err,
		"heaptrack runs under a seccomp filter that kills for %s, which this recording needs; allow that call "
		"(with systemd: SystemCallFilter=%s)",
		forbidden, forbidden);
}
