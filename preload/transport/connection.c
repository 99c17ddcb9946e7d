#include "preload/transport/connection.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>

#include "preload/platform/plans.h"
#include "preload/platform/system.h"
#include "preload/transport/descriptors.h"

_Alignas(WIRE_PAGE_BYTES) _Atomic uint8_t connection_filter[WIRE_FILTER_BYTES];

static bool connect_to(long fd, const char *name, size_t length, bool abstract)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	if (length == 0 || length >= sizeof address.sun_path)
		return false;
	memcpy(address.sun_path + abstract, name, length);
	long result;
	do
		result = SYSCALL(SYS_connect, fd, &address, offsetof(struct sockaddr_un, sun_path) + length + 1);
	while (result == -EINTR);
	return result == 0;
}

static bool receive_plans(long fd, size_t bytes)
{
	void *room = plans_make_room(bytes);
	long length = 0;
	while (room && (length = SYSCALL(SYS_read, fd, room, bytes)) == -EINTR)
		;
	return (size_t)length == bytes;
}

static enum attach_result receive_welcome(long fd, const char *session, int *shared_fd)
{
	struct wire_welcome welcome = { 0 };
	struct iovec part = { &welcome, sizeof welcome };
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof *shared_fd)];
	struct msghdr message = {
		.msg_iov = &part, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control
	};
	long length;
	do
		length = SYSCALL(SYS_recvmsg, fd, &message, MSG_CMSG_CLOEXEC);
	while (length == -EINTR);
	const struct cmsghdr *rights = length > 0 ? CMSG_FIRSTHDR(&message) : NULL;
	if (rights && rights->cmsg_type == SCM_RIGHTS && rights->cmsg_len == CMSG_LEN(sizeof *shared_fd))
		memcpy(shared_fd, CMSG_DATA(rights), sizeof *shared_fd);
	if (length != sizeof welcome ||
	    memcmp(welcome.password, session + SESSION_COLLECTOR_PASSWORD_AT, sizeof welcome.password) != 0)
		return ATTACH_NO_COLLECTOR;
	if (!receive_plans(fd, welcome.plan_bytes))
		return ATTACH_NO_MEMORY;
	return welcome.result == ATTACH_OK && *shared_fd < 0 ? ATTACH_NO_SOCKET : (enum attach_result)welcome.result;
}

static enum attach_result greet(long fd, const char *session, int *shared_fd, bool *has_greeted)
{
	struct timeval patience = { .tv_sec = WIRE_STALL_SECONDS };
	SYSCALL(SYS_setsockopt, fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
	SYSCALL(SYS_setsockopt, fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
	const char *path = session + SESSION_PATH_AT;
	if (!connect_to(fd, session, SESSION_TOKEN_LENGTH, true) && !connect_to(fd, path, strlen(path), false))
		return ATTACH_NO_COLLECTOR;
	struct wire_hello hello = { .version = WIRE_VERSION, .plans = plans_request };
	memcpy(hello.password, session + SESSION_PROCESS_PASSWORD_AT, sizeof hello.password);
	if (SYSCALL(SYS_sendto, fd, &hello, sizeof hello, MSG_NOSIGNAL) != sizeof hello)
		return ATTACH_NO_COLLECTOR;
	*has_greeted = true;
	return receive_welcome(fd, session, shared_fd);
}

static bool map_shared_file(struct connection *connection, int fd)
{
	size_t bytes = wire_extent_offset(1);
	long start = SYSCALL(SYS_mmap, 0, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (start < 0)
		return false;
	connection->header = (struct wire_header *)start;
	connection->extents[0] = (char *)start + WIRE_EXTENTS_OFFSET;
	/* A forked child that had the lanes could write to its parent's. */
	if (SYSCALL(SYS_madvise, start, bytes, MADV_DONTFORK) < 0)
		return false;
	SYSCALL(SYS_madvise, start, bytes, MADV_DONTDUMP);
	return !connection->header->sample_bytes ||
	       SYSCALL(SYS_mmap, connection_filter, sizeof connection_filter, PROT_READ | PROT_WRITE,
		       MAP_SHARED | MAP_FIXED, fd, WIRE_FILTER_OFFSET) >= 0;
}

/* The buffers must not take a noticeable share of what the program may map. */
static bool has_room_for_shared_file(void)
{
	enum { SHARE = 16 };
	struct rlimit limit = { RLIM_INFINITY, 0 };
	SYSCALL(SYS_prlimit64, 0, RLIMIT_AS, NULL, &limit);
	size_t bytes = wire_extent_offset(1);
	long start = limit.rlim_cur / SHARE < bytes ? -ENOMEM
						    : SYSCALL(SYS_mmap, 0, bytes, PROT_NONE,
							      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (start >= 0)
		system_release((void *)start, bytes);
	return start >= 0;
}

/* On failure, `reason` stays FIFO_ASKED unless the FIFO may do better. */
static enum attach_result open_shared(struct connection *connection, const char *session, enum fifo_reason *reason)
{
	long fd = SYSCALL(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC);
	*reason = FIFO_NO_SOCKET;
	if (fd < 0)
		return ATTACH_NO_SOCKET;
	int shared_fd = -1;
	bool has_greeted = false;
	enum attach_result result = greet(fd, session, &shared_fd, &has_greeted);
	if (has_greeted)
		*reason = result == ATTACH_NO_SHARED_FILE ? FIFO_NO_SHARED_FILE : FIFO_ASKED;
	if (result == ATTACH_OK && !map_shared_file(connection, shared_fd))
		result = ATTACH_NO_MEMORY;
	if (shared_fd >= 0)
		SYSCALL(SYS_close, shared_fd);
	SYSCALL(SYS_close, fd);
	return result;
}

static enum attach_result open_fifo(struct connection *connection, const char *session, enum fifo_reason reason)
{
	struct fifo *fifo = system_allocate(sizeof *fifo);
	if (!fifo)
		return ATTACH_NO_MEMORY;
	if (reason == FIFO_MLOCKALL) {
		fifo->window.header.children_started = connection->header->children_started;
		fifo->window.header.missed_calls = connection->header->missed_calls;
	} else {
		fifo->filter = connection_filter;
	}
	enum attach_result result = fifo_open(fifo, session, reason);
	if (result != ATTACH_OK) {
		system_deallocate(fifo, sizeof *fifo);
		return result;
	}
	connection_close(connection);
	memset(connection, 0, sizeof *connection);
	connection->header = &fifo->window.header;
	connection->fifo = fifo;
	return ATTACH_OK;
}

enum attach_result connection_open(struct connection *connection, const char *session)
{
	size_t length = strlen(session);
	if (length < SESSION_PATH_AT || length >= SESSION_MAX_BYTES)
		return ATTACH_OTHER_VERSION;
	char transport = session[SESSION_TRANSPORT_AT];
	enum fifo_reason reason = transport == SESSION_FIFO              ? FIFO_ASKED
				  : transport == SESSION_FIFO_IN_SANDBOX ? FIFO_NO_SOCKET
									 : FIFO_NO_ROOM;
	enum attach_result result = ATTACH_NO_MEMORY;
	if (transport == SESSION_SHARED && has_room_for_shared_file()) {
		result = open_shared(connection, session, &reason);
		if (reason == FIFO_ASKED)
			return result;
	}
	/* In a forked child, the filter is still its parent's. */
	connection_release_filter();
	enum attach_result by_fifo = open_fifo(connection, session, reason);
	return by_fifo == ATTACH_NO_FIFO && transport == SESSION_SHARED ? result : by_fifo;
}

bool connection_move_to_fifo(struct connection *connection, const char *session)
{
	return !connection->fifo && open_fifo(connection, session, FIFO_MLOCKALL) == ATTACH_OK;
}

bool connection_check(struct connection *connection)
{
	return connection->fifo ? fifo_flush(connection->fifo, false) : wire_is_open(connection->header);
}

void connection_release_filter(void)
{
	SYSCALL(SYS_mmap, connection_filter, sizeof connection_filter, PROT_READ | PROT_WRITE,
		MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
}

size_t connection_shared_bytes(const struct connection *connection)
{
	uint32_t count = 1;
	while (count < ARRAY_LENGTH(connection->extents) && connection->extents[count])
		count++;
	return connection->fifo ? 0 : wire_extent_offset(count);
}

void connection_close(struct connection *connection)
{
	if (connection->fifo)
		system_deallocate(connection->fifo, sizeof *connection->fifo);
	else if (connection->header)
		system_release(connection->header, wire_extent_offset(1));
	for (uint32_t i = 1; i < WIRE_MAX_LANES / WIRE_EXTENT_LANES && connection->extents[i]; i++)
		system_release(connection->extents[i], wire_extent_bytes(i));
}

static void map_blank(void *start, size_t bytes)
{
	SYSCALL(SYS_mmap, start, bytes, PROT_READ | PROT_WRITE,
		MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0);
}

void connection_replace_with_blank(struct connection *connection)
{
	if (!connection->fifo)
		map_blank(connection->header, wire_extent_offset(1));
	for (uint32_t i = 1; i < WIRE_MAX_LANES / WIRE_EXTENT_LANES && connection->extents[i]; i++)
		map_blank(connection->extents[i], wire_extent_bytes(i));
}

/* Maps half as many extents again as there are, so that even a crowd of threads takes few mappings. */
static bool map_more_extents(struct connection *connection, uint32_t first)
{
	/* With an old size of 0, mremap maps the file again from a given page: no descriptor is needed. */
	char *page_before = connection->extents[first - 1] + wire_extent_bytes(first - 1) - WIRE_PAGE_BYTES;
	uint32_t limit = MIN(connection->header->extent_count, ARRAY_LENGTH(connection->extents));
	for (uint32_t count = first < limit ? MIN(first / 2 + 1, limit - first) : 0; count; count /= 2) {
		size_t bytes = wire_extent_bytes(first);
		long start = SYSCALL(SYS_mremap, page_before, 0, WIRE_PAGE_BYTES + count * bytes, MREMAP_MAYMOVE);
		if (start < 0)
			continue;
		system_release((void *)start, WIRE_PAGE_BYTES);
		for (uint32_t i = 0; i < count; i++)
			connection->extents[first + i] = (char *)start + WIRE_PAGE_BYTES + i * bytes;
		return true;
	}
	return false;
}

bool connection_open_lane(struct connection *connection, uint32_t index, struct lane *lane)
{
	if (connection->fifo)
		return lane_init_fifo(lane, connection->fifo, index);
	uint32_t extent = index / WIRE_EXTENT_LANES;
	for (uint32_t i = 1; i <= extent; i++)
		if (!connection->extents[i] && !map_more_extents(connection, i))
			return false;
	if (!lane_init(lane, connection->header, connection->extents, index))
		return false;
	if (connection->header->lane_count <= index)
		connection->header->lane_count = index + 1;
	return true;
}

bool connection_is_frozen(struct connection *connection)
{
	/* The last wait is for a collector that was only stopped along with us. */
	enum { LAST_WAIT_MS = 500 };
	struct wire_header *header = connection->header;
	if (connection->fifo)
		return !fifo_flush(connection->fifo, true) && header->stop_cause == WIRE_STOP_STALLED;
	uint64_t now_ms = system_time_ms();
	if (!atomic_exchange(&header->roll_call, 1))
		connection->roll_call_ms = now_ms;
	if (now_ms - connection->roll_call_ms < WIRE_STALL_SECONDS * 1000 - LAST_WAIT_MS)
		return false;
	lane_wake_collector(header);
	for (int waited_ms = 0; header->roll_call && waited_ms < LAST_WAIT_MS; waited_ms++)
		system_wait(&header->roll_call, 1, 1);
	return header->roll_call;
}
