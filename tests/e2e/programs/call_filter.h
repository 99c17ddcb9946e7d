/* For programs that install a seccomp filter on themselves. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/syscall.h>

/* A filter that takes this action for one system call, and allows all others. It lasts until its block ends. */
#define CALL_FILTER(number, action) \
	(&(struct sock_fprog){ 4, (struct sock_filter[]){ \
					  BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)), \
					  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1), \
					  BPF_STMT(BPF_RET | BPF_K, action), \
					  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW), \
				  } })

/* The same, but only where the low half of one argument has this value. */
#define ARGUMENT_FILTER(number, index, value, action) \
	(&(struct sock_fprog){ 6, \
			       (struct sock_filter[]){ \
				       BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)), \
				       BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 3), \
				       BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[index])), \
				       BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1), \
				       BPF_STMT(BPF_RET | BPF_K, action), \
				       BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW), \
			       } })

/* Goes past libc, so that no hook sees the filter. */
static inline long install_unseen(const struct sock_fprog *program)
{
#ifdef __x86_64__
	long result = SYS_seccomp;
	__asm__ volatile("syscall"
			 : "+a"(result)
			 : "D"((long)SECCOMP_SET_MODE_FILTER), "S"(0L), "d"(program)
			 : "rcx", "r11", "memory");
#else
	register long x8 __asm__("x8") = SYS_seccomp, result __asm__("x0") = SECCOMP_SET_MODE_FILTER;
	register long x1 __asm__("x1") = 0, x2 __asm__("x2") = (long)program;
	__asm__ volatile("svc #0" : "+r"(result) : "r"(x8), "r"(x1), "r"(x2) : "memory");
#endif
	return result;
}
