/* What the tests' programs take from glibc and musl lacks. This is read before each of them, so it includes nothing. */
#pragma once

#define __GLIBC_PREREQ(major, minor) 0

/* These only tune. */
#define mallopt(option, value) ((void)(value))
#define malloc_trim(pad) ((void)0)
#define RTLD_DEEPBIND 0

/* musl.sh leaves out what calls these. */
#define dlmopen(namespace_id, path, flags) (__builtin_abort(), (void *)(path))
#define malloc_stats() __builtin_abort()

#define pvalloc(size) valloc(size)

#define closefrom(first) \
	for (int fd_ = (first); fd_ < 4096; fd_++) \
	close(fd_)

/* A thread's id is part of the number of its clock. */
#define pthread_sigqueue(thread, number, value) \
	({ \
		siginfo_t info_ = { .si_signo = (number), .si_code = SI_QUEUE }; \
		clockid_t clock_; \
		info_.si_value = (value); \
		pthread_getcpuclockid(thread, &clock_); \
		syscall(SYS_rt_tgsigqueueinfo, getpid(), ~(clock_ >> 3), number, &info_) == 0 ? 0 : errno; \
	})
