/* Copies of the seccomp filters that the program has installed, or that heaptrack has read at an attach. The library
 * puts each of its system calls to them first, since the kernel's answer might be to kill the program. All of this is
 * thread-safe, and lasts across fork. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>

/* From the mildest. */
enum sandbox_verdict { SANDBOX_ALLOWS, SANDBOX_DENIES, SANDBOX_KILLS };

struct sandbox_filter;

/* Call before the kernel gets the filter, which must be readable. Gives NULL if there is nothing to withdraw later. */
struct sandbox_filter *sandbox_add(const struct sock_fprog *program);

/* For a filter that the kernel has refused. */
void sandbox_withdraw(struct sandbox_filter *filter);

bool sandbox_is_present(void);

/* Filters bind threads, but here each counts for the whole process. */
enum sandbox_verdict sandbox_judge(const struct seccomp_data *call);

bool sandbox_allows_recording(void);
bool sandbox_allows_shared_memory(void);

/* A program that this one runs inherits the filters, but not our copies of them. */
bool sandbox_would_kill_new_library(bool uses_fifo);
