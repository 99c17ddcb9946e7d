/* Behaviours that notice being stopped: calls that must not end early, and registers that must keep their values. */
#include "hostile.h"

#include <fcntl.h>
#include <fenv.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

enum { MILLISECOND_NS = 1000000, TRANSFER_BYTES = 192 << 10, PIECE_BYTES = 32 << 10 };

void nap(struct job *job)
{
	struct timespec time = { .tv_nsec = pick(job, 2 * MILLISECOND_NS) };
	REQUIRE(nanosleep(&time, NULL) == 0 || (job->is_interrupted && errno == EINTR));
}

static int wait_in_epoll(int fd, int timeout_ms)
{
	struct epoll_event event = { .events = EPOLLIN };
	int epoll = epoll_create1(EPOLL_CLOEXEC);
	REQUIRE(epoll >= 0 && epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) == 0);
	int ready = epoll_wait(epoll, &event, 1, timeout_ms);
	REQUIRE(close(epoll) == 0);
	return ready;
}

static int wait_in_select(int fd, struct timeval *timeout)
{
	fd_set set;
	FD_ZERO(&set);
	FD_SET(fd, &set);
	return select(fd + 1, &set, NULL, NULL, timeout);
}

void sleep_until_readable(struct job *job, int fd)
{
	char byte;
	switch (pick(job, 4)) {
	case 0:
		REQUIRE(read(fd, &byte, 1) == 1);
		break;
	case 1:
		REQUIRE(poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, -1) == 1);
		break;
	case 2:
		REQUIRE(wait_in_select(fd, NULL) == 1);
		break;
	default:
		REQUIRE(wait_in_epoll(fd, -1) == 1);
	}
}

static uint64_t now_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000UL * MILLISECOND_NS + now.tv_nsec;
}

static void wait_in_semaphore(uint64_t until_ns)
{
	struct timespec until = { until_ns / (1000UL * MILLISECOND_NS), until_ns % (1000UL * MILLISECOND_NS) };
	sem_t semaphore;
	REQUIRE(sem_init(&semaphore, 0, 0) == 0);
#if __GLIBC_PREREQ(2, 30)
	REQUIRE(sem_clockwait(&semaphore, CLOCK_MONOTONIC, &until) == -1 && errno == ETIMEDOUT);
#else
	REQUIRE(clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == 0);
#endif
}

/* The kernel ends several of these with EINTR after any stop. */
static void time_out(struct job *job, int silent_socket, int wait_ms)
{
	struct timeval interval = { .tv_usec = wait_ms * 1000 };
	sigset_t never;
	char byte;
	switch (pick(job, 6)) {
	case 0:
		REQUIRE(wait_in_epoll(silent_socket, wait_ms) == 0);
		break;
	case 1:
		REQUIRE(poll(&(struct pollfd){ .fd = silent_socket, .events = POLLIN }, 1, wait_ms) == 0);
		break;
	case 2:
		REQUIRE(wait_in_select(silent_socket, &interval) == 0);
		break;
	case 3:
		sigemptyset(&never);
		sigaddset(&never, SIGUSR1);
		REQUIRE(sigtimedwait(&never, NULL, &(struct timespec){ .tv_nsec = wait_ms * MILLISECOND_NS }) == -1 &&
			errno == EAGAIN);
		break;
	case 4:
		REQUIRE(setsockopt(silent_socket, SOL_SOCKET, SO_RCVTIMEO, &interval, sizeof interval) == 0);
		REQUIRE(recv(silent_socket, &byte, 1, 0) == -1 && errno == EAGAIN);
		break;
	default:
		wait_in_semaphore(now_ns() + wait_ms * MILLISECOND_NS);
	}
}

void in_timed_waits(struct job *job)
{
	int pair[2];
	REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) == 0);
	time_out(job, pair[0], 1 + (int)pick(job, 4));
	REQUIRE(close(pair[0]) == 0 && close(pair[1]) == 0);
	proceed(job);
}

static void *wait_in_silence(void *fd)
{
	REQUIRE(wait_in_epoll(*(int *)fd, -1) == 1);
	return NULL;
}

/* The kernel drops an ignored signal, unless the thread is traced: then it ends the call with EINTR. */
void with_ignored_signals(struct job *job)
{
	int fds[2];
	pthread_t thread;
	REQUIRE(pipe2(fds, O_CLOEXEC) == 0 && pthread_create(&thread, NULL, wait_in_silence, &fds[0]) == 0);
	for (unsigned left = 4; left; left--) {
		nap(job);
		REQUIRE(pthread_kill(thread, SIGWINCH) == 0);
	}
	REQUIRE(write(fds[1], "", 1) == 1);
	thread_join(thread);
	REQUIRE(close(fds[0]) == 0 && close(fds[1]) == 0);
}

struct transfer {
	struct job job;
	int fds[2];
	bool is_socket;
	unsigned char bytes[TRANSFER_BYTES], received[TRANSFER_BYTES];
};

static void *receive_transfer(void *argument)
{
	struct transfer *transfer = argument;
	if (transfer->is_socket && pick(&transfer->job, 2)) {
		REQUIRE(recv(transfer->fds[0], transfer->received, TRANSFER_BYTES, MSG_WAITALL) == TRANSFER_BYTES);
		return NULL;
	}
	for (size_t done = 0; done < TRANSFER_BYTES;) {
		size_t left = TRANSFER_BYTES - done;
		ssize_t length =
			read(transfer->fds[0], transfer->received + done, left < PIECE_BYTES ? left : PIECE_BYTES);
		REQUIRE(length > 0);
		done += length;
		if (pick(&transfer->job, 2))
			nap(&transfer->job);
	}
	return NULL;
}

static void send_transfer(struct job *job, struct transfer *transfer)
{
	int fd = transfer->fds[1];
	struct iovec halves[] = { { transfer->bytes, TRANSFER_BYTES / 2 },
				  { transfer->bytes + TRANSFER_BYTES / 2, TRANSFER_BYTES / 2 } };
	switch (pick(job, 3)) {
	case 0:
		REQUIRE(write(fd, transfer->bytes, TRANSFER_BYTES) == TRANSFER_BYTES);
		break;
	case 1:
		REQUIRE(writev(fd, halves, 2) == TRANSFER_BYTES);
		break;
	default:
		for (size_t i = 0; i < LENGTH(halves); i++) {
			REQUIRE(write(fd, halves[i].iov_base, halves[i].iov_len) == TRANSFER_BYTES / 2);
			nap(job);
		}
	}
}

void in_long_transfer(struct job *job)
{
	struct transfer *transfer = malloc(sizeof *transfer);
	REQUIRE(transfer);
	transfer->job = job_split(job);
	transfer->is_socket = pick(job, 2);
	for (size_t at = 0; at < TRANSFER_BYTES; at += PAGE_BYTES)
		memset(transfer->bytes + at, (int)pick(job, 256), PAGE_BYTES);
	if (transfer->is_socket) {
		REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, transfer->fds) == 0);
		REQUIRE(setsockopt(transfer->fds[1], SOL_SOCKET, SO_SNDBUF, &(int){ PIECE_BYTES }, sizeof(int)) == 0);
	} else {
		REQUIRE(pipe2(transfer->fds, O_CLOEXEC) == 0);
	}
	pthread_t receiver;
	REQUIRE(pthread_create(&receiver, NULL, receive_transfer, transfer) == 0);
	send_transfer(job, transfer);
	thread_join(receiver);
	REQUIRE(memcmp(transfer->bytes, transfer->received, TRANSFER_BYTES) == 0);
	REQUIRE(close(transfer->fds[0]) == 0 && close(transfer->fds[1]) == 0);
	free(transfer);
}

static OWN_FRAME long double compute(unsigned rounds)
{
	typedef double pair __attribute__((vector_size(16)));
	pair vector = { 1, 2 };
	long double extended = 1;
	for (unsigned i = 0; i < rounds; i++) {
		vector = vector * 0.999 + 0.1;
		extended = extended * 0.999L + vector[i % 2];
	}
	return extended;
}

/* The same sum must come out twice, in a rounding mode that no library sets. */
void with_live_registers(struct job *job)
{
	int before = fegetround();
	unsigned rounds = pick(job, 30000);
	REQUIRE(fesetround(FE_UPWARD) == 0);
	volatile long double first = compute(rounds);
	proceed(job);
	errno = EDOM;
	NO_TAIL_CALL();
	REQUIRE(compute(rounds) == first && *(volatile int *)&errno == EDOM && fegetround() == FE_UPWARD &&
		fesetround(before) == 0);
}
