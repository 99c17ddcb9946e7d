/* What /proc tells about the threads of a process. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

#include "common/base/memory.h"

/* In a set of signals as the kernel keeps it. */
#define SIGNAL_BIT(signal) ((uint64_t)1 << ((signal)-1))

struct system_call {
	long number; /* Negative if there is none. */
	uint64_t arguments[6];
};

struct thread_sleep {
	struct system_call call;
	uint64_t stack_pointer, program_counter;
};

struct thread_status {
	pid_t tid, process, tracer;
	pid_t inner_tid; /* In the thread's own pid namespace. */
	char name[32];
	char state; /* As ps shows it. */
	uid_t uids[3];
	uint64_t capabilities, pending_signals, blocked_signals, caught_signals, ignored_signals;
	uint64_t voluntary_switches; /* Rises when it has been awake. */
	int thread_count;            /* Of its process. A first thread that has ended still counts. */
	int seccomp_mode, seccomp_filters;
	bool has_memory; /* Kernel threads and zombies have none. */
	bool has_shadow_stack, has_locked_memory;
};

struct tid_list {
	ARRAY(pid_t) tids; /* The main thread is first. */
};

/* A failure leaves the list empty, and its cause in errno. */
bool tid_list_read(struct tid_list *list, pid_t pid);
void tid_list_deinit(struct tid_list *list);

/* False if the thread is gone. */
bool thread_status_read(pid_t tid, struct thread_status *status);

/* Reads the status too. False also for a zombie, a kernel thread, or a thread that is ending. */
bool thread_is_live(pid_t tid, struct thread_status *status);

/* Whether a process has no thread left but perhaps its first, as a zombie. A list of its threads cannot tell: all of
 * those may have ended, and yet have started others. */
bool process_has_ended(pid_t pid);

/* False if the thread is not asleep in a system call. */
bool thread_sleep_read(pid_t tid, struct thread_sleep *sleep);

/* Threads that the kernel adds to a process, as for io_uring, never run its code. */
bool thread_is_kernel_worker(pid_t tid);

/* Whether a process that this thread has started is still there. */
bool thread_has_children(pid_t tid);

struct open_file {
	struct stat status;
	unsigned flags; /* Such as O_NONBLOCK. */
};

bool thread_describe_fd(pid_t tid, int fd, struct open_file *file);

/* False also where the kernel does not tell, as for Unix sockets before Linux 5.15. */
bool thread_fd_is_stream_socket(pid_t tid, int fd);
