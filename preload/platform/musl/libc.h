/* What the library knows about musl, which is its own loader. The names are those of glibc/libc.h, which describes
 * them.
 *
 * This build exports no allocation function. If it did, musl would take its allocator for replaced, and calloc would
 * then read every page of a large block. Redirection is early enough, since musl runs our constructor before all
 * others.
 *
 * The build also names no library and needs no symbol that glibc lacks. So a program of glibc that inherits it behind
 * our back still starts, and the library stays idle there. */
#pragma once

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/process/platform/musl/descriptor.h"
#include "common/protocol/wire.h"

/* Up to 1.2.3 this is a macro, but programs may also call a function of the name. */
#undef mmap64

#define LIBC_TELLTALE "__dls3"
#define LOADER_TELLTALE LIBC_TELLTALE
#define LIBC_MAY_LACK(name) extern __typeof__(name)(name) __attribute__((weak))

enum { LIBC_IS_MUSL = true, LIBC_BINDS_HOOKS_BY_NAME = false, LIBC_EXIT_FRAMES = 2, LIBC_FORK_RESETS_EXIT_LOCK = true };

int __cxa_atexit(void (*handler)(void *), void *argument, void *module);
LIBC_MAY_LACK(__cxa_atexit);
LIBC_MAY_LACK(pthread_atfork);

#ifndef GNU_PROPERTY_AARCH64_FEATURE_1_AND
#define GNU_PROPERTY_AARCH64_FEATURE_1_AND 0xc0000000
#define GNU_PROPERTY_AARCH64_FEATURE_1_BTI 1U
#endif

/* For the hook on dlmopen, which finds no real function here. */
typedef long Lmid_t;
enum { LM_ID_BASE };

extern ElfW(Dyn) _DYNAMIC[] __attribute__((visibility("hidden")));

/* Our copy of the loader's state, from when we were loaded. */
extern struct r_debug _r_debug __attribute__((visibility("hidden")));

/* The build for musl needs nothing that glibc lacks, and exports no hook. */
static inline bool libc_is_foreign(void)
{
	return false;
}

static inline void *libc_find_foreign_function(__attribute__((unused)) const char *name)
{
	return NULL;
}

struct address_range {
	uintptr_t start, end;
};

struct libc_tls_index {
	uintptr_t module, offset;
};

struct libc_segments {
	uintptr_t address;
	size_t count;
};

struct libc_segments libc_program_segments(void);

const struct link_map *libc_find_module(uintptr_t address, struct address_range *range);

static inline const struct link_map *libc_open_library(const char *name, const char **problem)
{
	const struct link_map *map = dlopen(name, RTLD_NOW | RTLD_LOCAL);
	if (!map)
		*problem = dlerror() ?: "it is missing";
	return map;
}

static inline bool libc_is_sure_of_one_thread(void)
{
	const uint64_t *descriptor = (const uint64_t *)pthread_self();
	return descriptor[MUSL_DESCRIPTOR_LINK] == (uintptr_t)descriptor;
}

/* Its loader never asks the kernel to guard a module's branches. */
static inline bool libc_guards_branches(void)
{
	return false;
}

static inline bool libc_lists_all_namespaces(void)
{
	return true;
}

static inline const struct r_debug *libc_next_namespace(__attribute__((unused)) const struct r_debug *loader)
{
	return NULL;
}

/* Here the first one counts. */
static inline char *libc_find_variable(char *const *environment, const char *name)
{
	for (size_t length = strlen(name); environment && *environment; environment++)
		if (strncmp(*environment, name, length) == 0 && (*environment)[length] == '=')
			return *environment + length + 1;
	return NULL;
}

static inline char **libc_environment(void)
{
	return environ;
}

/* After an attach, our variables are found through the thread's table of modules. The links to other threads tell
 * nothing, since a new thread can run before its creator has set them. */
static inline uintptr_t libc_storage_table(const uintptr_t *block)
{
	return block[0] == (uintptr_t)block ? block[1] : 0;
}

static inline struct address_range libc_thread_stack(__attribute__((unused)) uintptr_t thread_pointer)
{
	enum { MAIN_GAP_BYTES = 128 << 20 };
	struct address_range stack;
	if (musl_find_stack((const uint64_t *)pthread_self(), &stack.start, &stack.end))
		return stack;
	/* The kernel puts these bytes on the first stack, above all frames. */
	uintptr_t end = getauxval(AT_RANDOM) & -sizeof end;
	return (struct address_range){ end - MAIN_GAP_BYTES, end };
}

/* If main has returned, musl shows the status to nobody. */
enum { LIBC_STATUS_UNKNOWN = INT32_MIN };

/* There is room for one handler. */
void libc_on_exit(void (*handler)(int status, void *unused));

static inline uint64_t libc_exit_code(int status)
{
	return status == LIBC_STATUS_UNKNOWN ? WIRE_EXIT_UNKNOWN : status & 0xff;
}

static inline void libc_at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void))
{
	if (pthread_atfork)
		pthread_atfork(before, in_parent, in_child);
}

/* musl has room for just the 32 handlers that C promises to the program. */
static inline bool libc_at_quick_exit(UNUSED void (*handler)(void))
{
	return false;
}

void libc_bypass_inner_calls(void);

const char *libc_shortcoming(void);
