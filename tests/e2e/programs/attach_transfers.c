/* Usage: attach_transfers CALL. Makes that call over and over, and fails if it ever returns early or garbles its data.
 * The other end is a thread, so it is stopped together with the caller. */
#include "attach_common.h"

#include <fcntl.h>
#include <linux/io_uring.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <termios.h>

enum { BYTES = 1 << 20, PIECE_BYTES = 4096, LARGE_BYTES = 16 << 20 };

static char pattern[BYTES], received[LARGE_BYTES];
static int ours, theirs, file;

static struct msghdr in_parts(char *bytes, struct iovec parts[4])
{
	parts[0] = (struct iovec){ bytes, 300001 };
	parts[1] = (struct iovec){ bytes, 0 };
	parts[2] = (struct iovec){ bytes + 300001, 400000 };
	parts[3] = (struct iovec){ bytes + 700001, BYTES - 700001 };
	return (struct msghdr){ .msg_iov = parts, .msg_iovlen = 4 };
}

static void *consume(__attribute__((unused)) void *argument)
{
	char piece[PIECE_BYTES];
	for (size_t at = 0;; at %= BYTES) {
		ssize_t got = read(theirs, piece, PIECE_BYTES - at % PIECE_BYTES);
		REQUIRE(got > 0 && memcmp(piece, pattern + at, got) == 0);
		at += got;
	}
}

static void *produce(__attribute__((unused)) void *argument)
{
	for (size_t at = 0;; at = (at + PIECE_BYTES) % BYTES)
		REQUIRE(write(theirs, pattern + at, PIECE_BYTES) == PIECE_BYTES);
}

static void start(const int ends[2], void *(*other_end)(void *))
{
	pthread_t thread;
	theirs = ends[0];
	ours = ends[1];
	REQUIRE(pthread_create(&thread, NULL, other_end, NULL) == 0);
}

static void over_pipe(void)
{
	int ends[2];
	REQUIRE(pipe(ends) == 0);
	start(ends, consume);
}

static void over_socket(void *(*other_end)(void *))
{
	int ends[2];
	REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
	start(ends, other_end);
}

static void over_tcp(void *(*other_end)(void *))
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t length = sizeof address;
	int listener = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
	REQUIRE(bind(listener, (struct sockaddr *)&address, length) == 0 && listen(listener, 1) == 0);
	REQUIRE(getsockname(listener, (struct sockaddr *)&address, &length) == 0);
	REQUIRE(connect(client, (struct sockaddr *)&address, length) == 0);
	start((int[]){ accept(listener, NULL, NULL), client }, other_end);
}

#define REPEAT(condition) \
	for (say("READY\n"); !told_to_stop();) \
	REQUIRE(condition)

static void by_write(void)
{
	over_pipe();
	REPEAT(write(ours, pattern, BYTES) == BYTES);
}

static void by_writev(void)
{
	struct iovec parts[4];
	in_parts(pattern, parts);
	over_pipe();
	REPEAT(writev(ours, parts, 4) == BYTES);
}

static void to_terminal(void)
{
	int master = posix_openpt(O_RDWR | O_NOCTTY);
	REQUIRE(unlockpt(master) == 0);
	int terminal = open(ptsname(master), O_RDWR | O_NOCTTY);
	struct termios settings;
	REQUIRE(tcgetattr(terminal, &settings) == 0);
	cfmakeraw(&settings);
	REQUIRE(tcsetattr(terminal, TCSANOW, &settings) == 0);
	start((int[]){ master, terminal }, consume);
	REPEAT(write(ours, pattern, BYTES) == BYTES);
}

static void by_send(void)
{
	over_tcp(consume);
	REPEAT(send(ours, pattern, BYTES, 0) == BYTES);
}

static void by_sendmsg(void)
{
	struct iovec parts[4];
	struct msghdr message = in_parts(pattern, parts);
	over_socket(consume);
	REPEAT(sendmsg(ours, &message, 0) == BYTES);
}

static void by_sendfile(void)
{
	file = memfd_create("pattern", 0);
	REQUIRE(write(file, pattern, BYTES) == BYTES);
	over_socket(consume);
	REPEAT(sendfile(ours, file, &(off_t){ 0 }, BYTES) == BYTES);
}

static void by_recv(void)
{
	over_tcp(produce);
	REPEAT(recv(ours, memset(received, 0, BYTES), BYTES, MSG_WAITALL) == BYTES &&
	       !memcmp(received, pattern, BYTES));
}

static void by_recvmsg(void)
{
	struct iovec parts[4];
	struct msghdr message = in_parts(received, parts);
	over_tcp(produce);
	REPEAT(memset(received, 0, BYTES) && recvmsg(ours, &message, MSG_WAITALL) == BYTES &&
	       !memcmp(received, pattern, BYTES));
}

static void from_random(void)
{
	file = open("/dev/urandom", O_RDONLY);
	REPEAT(read(file, received, LARGE_BYTES) == LARGE_BYTES && getrandom(received, LARGE_BYTES, 0) == LARGE_BYTES);
}

static void by_copy_file_range(void)
{
	int copy = memfd_create("copy", 0);
	file = memfd_create("original", 0);
	REQUIRE(write(file, received, LARGE_BYTES) == LARGE_BYTES);
	REPEAT(copy_file_range(file, &(off_t){ 0 }, copy, &(off_t){ 0 }, LARGE_BYTES, 0) == LARGE_BYTES);
}

/* Each call submits a timer and waits for it. Where io_uring is forbidden, there is nothing to cut short. */
static void by_io_uring(void)
{
	struct io_uring_params setup = { 0 };
	int ring = (int)syscall(SYS_io_uring_setup, 1, &setup);
	if (ring < 0) {
		from_random();
		return;
	}
	char *queues = mmap(NULL, PIECE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
	struct io_uring_sqe *entry =
		mmap(NULL, sizeof *entry, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
	static const struct __kernel_timespec delay = { .tv_nsec = 20000000 };
	*entry = (struct io_uring_sqe){ .opcode = IORING_OP_TIMEOUT, .addr = (uintptr_t)&delay, .len = 1 };
	volatile unsigned *submitted = (unsigned *)(queues + setup.sq_off.tail);
	volatile unsigned *completed = (unsigned *)(queues + setup.cq_off.tail);
	volatile unsigned *seen = (unsigned *)(queues + setup.cq_off.head);
	REPEAT(++*submitted && syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0) == 1 &&
	       (*seen = *completed) == *submitted);
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "write", by_write },       { "writev", by_writev },        { "terminal", to_terminal },
		{ "send", by_send },         { "sendmsg", by_sendmsg },      { "sendfile", by_sendfile },
		{ "recv", by_recv },         { "recvmsg", by_recvmsg },      { "random", from_random },
		{ "io_uring", by_io_uring }, { "copy", by_copy_file_range }, { 0 },
	};
	REQUIRE(argc == 2);
	sink = malloc(100);
	for (size_t i = 0; i < BYTES; i++)
		pattern[i] = (char)(i % 251);
	run_mode(modes, argv);
	return at_stop();
}
