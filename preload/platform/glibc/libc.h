/* What the library knows about glibc and its loader. Unless it says so, none of this locks or allocates. */
#pragma once

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/single_threaded.h>
#include <unistd.h>

/* Only the C library defines this symbol. */
#define LIBC_TELLTALE "gnu_get_libc_version"

/* Only the loader defines this one. Before glibc 2.32, it also defines a malloc that only it uses. */
#define LOADER_TELLTALE "_rtld_global"

/* For a symbol that older versions lack, or keep in a library that the program may not have loaded. It is then NULL.
 * The reference names no version, or the loader would refuse the library and the program would not start. */
#define LIBC_MAY_LACK(name) \
	extern __typeof__(name)(name) __attribute__((weak)); \
	__asm__(".symver " #name ", " #name "@")

#if !__GLIBC_PREREQ(2, 35)
#error "the library runs on older versions of glibc, but is built with the headers of 2.35 or later"
#endif

LIBC_MAY_LACK(_dl_find_object);
LIBC_MAY_LACK(__libc_single_threaded);

/* musl lacks these. Its loader would give up on the program if they were not weak; see libc_is_foreign(). */
extern void *__libc_stack_end;
int __register_atfork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void), void *module);
int __cxa_at_quick_exit(void (*handler)(void), void *module);
LIBC_MAY_LACK(_r_debug);
LIBC_MAY_LACK(__libc_stack_end);
#pragma weak on_exit
#pragma weak __register_atfork
#pragma weak __cxa_at_quick_exit

extern void *__dso_handle __attribute__((visibility("hidden")));

/* Whether the program has musl after all. That happens when it was started by a system call that no hook saw, with the
 * environment of a recorded program. The library then only passes calls on, and uses nothing else of this file. */
static inline bool libc_is_foreign(void)
{
	return !&_r_debug;
}

/* Under such a C library, what the program would call if we did not export this function. It takes a lock. */
void *libc_find_foreign_function(const char *name);

enum {
	LIBC_IS_MUSL = false,
	LIBC_BINDS_HOOKS_BY_NAME = true, /* The library exports the standard allocation and mapping functions. */
	LIBC_EXIT_FRAMES = 2,            /* Between a handler and the program: exit or quick_exit, and their loop. */
	LIBC_FORK_RESETS_EXIT_LOCK = false,
};

struct address_range {
	uintptr_t start, end;
};

/* What __tls_get_addr() takes. */
struct libc_tls_index {
	uintptr_t module, offset;
};

struct libc_segments {
	uintptr_t address;
	size_t count;
};

static inline struct libc_segments libc_program_segments(void)
{
	return (struct libc_segments){ getauxval(AT_PHDR), getauxval(AT_PHNUM) };
}

/* The module that is loaded at an address, or NULL. */
const struct link_map *libc_find_module(uintptr_t address, struct address_range *range);

/* Loads a library, which does lock and allocate. On failure it gives NULL and sets `*problem`. */
const struct link_map *libc_open_library(const char *name, const char **problem);

/* Before 2.32, glibc does not tell. */
static inline bool libc_is_sure_of_one_thread(void)
{
	return &__libc_single_threaded && __libc_single_threaded;
}

/* Whether the loader turns on AArch64's branch target identification, which also came with 2.32. */
static inline bool libc_guards_branches(void)
{
	return &__libc_single_threaded != NULL;
}

/* Where it does not, libc_find_module() knows only the first. */
static inline bool libc_lists_all_namespaces(void)
{
	return _dl_find_object != NULL;
}

/* The loader's state in the next namespace, which dlmopen has made, or NULL. */
static inline const struct r_debug *libc_next_namespace(const struct r_debug *loader)
{
	return loader->r_version >= 2 ? (const void *)((const struct r_debug_extended *)loader)->r_next : NULL;
}

/* The value of a variable, or NULL. The last one counts, as it does for the loader. */
static inline char *libc_find_variable(char *const *environment, const char *name)
{
	char *value = NULL;
	for (size_t length = strlen(name); environment && *environment; environment++)
		if (strncmp(*environment, name, length) == 0 && (*environment)[length] == '=')
			value = *environment + length + 1;
	return value;
}

/* Before libc's own constructor has run, the environment is only on the stack, after the arguments. */
static inline char **libc_environment(void)
{
	char **arguments = (char **)__libc_stack_end + 1;
	return environ ? environ : arguments + (uintptr_t)arguments[-1] + 1;
}

/* Whether the address of a thread-local variable can be worked out from this thread pointer, whose first words are
 * readable. If so, gives one more address that must be readable for that. Otherwise 0. */
static inline uintptr_t libc_storage_table(const uintptr_t *block)
{
	return MACHINE_HAS_VARIABLES_ABOVE_THREAD_POINTER || block[0] == (uintptr_t)block ? (uintptr_t)block : 0;
}

/* Where a thread's own stack may lie. pthread_getattr_np() would allocate, so this looks in the thread's descriptor for
 * the start and size of the block near whose end the descriptor itself is. The main thread has no such block, but the
 * kernel maps nothing else just below its stack. */
static inline struct address_range libc_thread_stack(uintptr_t thread_pointer)
{
	enum {
		IS_BELOW = MACHINE_HAS_VARIABLES_ABOVE_THREAD_POINTER,
		FIRST_OFFSET = IS_BELOW ? -0x3e0 : 0x520,
		LAST_OFFSET = IS_BELOW ? -0x110 : 0x7f0,
		MAX_REST_BYTES = IS_BELOW ? 64 << 20 : 8192,
		MAIN_GAP_BYTES = 128 << 20,
	};
	for (uintptr_t at = thread_pointer + FIRST_OFFSET; at < thread_pointer + LAST_OFFSET; at += sizeof at) {
		uintptr_t start = ((const uintptr_t *)at)[0], bytes = ((const uintptr_t *)at)[1];
		if (start && start < thread_pointer && bytes <= UINT64_C(1) << 36 &&
		    start + bytes - (thread_pointer + LAST_OFFSET) < MAX_REST_BYTES)
			return (struct address_range){ start, thread_pointer };
	}
	return (struct address_range){ (uintptr_t)__libc_stack_end - MAIN_GAP_BYTES, (uintptr_t)__libc_stack_end };
}

/* Handlers run in the reverse of the order in which they were added. Adding one may allocate. */
static inline void libc_on_exit(void (*handler)(int status, void *unused))
{
	on_exit(handler, NULL);
}

/* For WIRE_EXIT, from what such a handler or _exit is given. */
static inline uint64_t libc_exit_code(int status)
{
	return status & 0xff;
}

static inline void libc_at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void))
{
	__register_atfork(before, in_parent, in_child, __dso_handle);
}

static inline bool libc_at_quick_exit(void (*handler)(void))
{
	return __cxa_at_quick_exit(handler, __dso_handle) == 0;
}

/* After a redirection, keeps one call of the program's from passing two hooks. glibc's entries call no others by name.
 */
static inline void libc_bypass_inner_calls(void)
{
}

/* What this version of the C library makes a recording lack, or NULL. */
static inline const char *libc_shortcoming(void)
{
	return NULL;
}
