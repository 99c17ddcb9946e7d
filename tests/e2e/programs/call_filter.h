/* For programs that install a seccomp filter on themselves. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>

/* A filter that takes this action for one system call, and allows all others. It lasts until its block ends. */
#define CALL_FILTER(number, action) \
	(&(struct sock_fprog){ 4, (struct sock_filter[]){ \
					  BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)), \
					  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1), \
					  BPF_STMT(BPF_RET | BPF_K, action), \
					  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW), \
				  } })
