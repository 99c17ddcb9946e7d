/* The list of hooks, and the search for the real functions that they stand in for. Each hook is declared where it is
 * defined, and the linker gathers them. The list is filled in once, before any other thread can call a hook. */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/protocol/entry_plan.h"
#include "common/protocol/wire.h"
#include "preload/platform/image.h"

/* Whose definition of the symbol a hook stands in for. */
enum hook_scope {
	HOOK_ANY,            /* Whichever the program would call. */
	HOOK_OLDER_VERSION,  /* Likewise, in an older version that is a function of its own. */
	HOOK_MALLOC,         /* Likewise, for a standard entry of the allocator. */
	HOOK_ALLOCATOR,      /* That of a library that replaces malloc. */
	HOOK_DISPLACED_LIBC, /* That of libc, behind an allocator that never calls it. */
	HOOK_CXX_RUNTIME,    /* That of libstdc++ or libc++. */
	HOOK_API,            /* Nobody's: programs refer to it weakly. */
	HOOK_HANDLER,        /* Nobody's: trampolines jump to it. It has one of the names below. */
};

#define HANDLER_OF_MALLOC "like malloc"
#define HANDLER_OF_FREE "like free"
#define HANDLER_OF_ANY "of any shape"
#define HANDLER_KEEPING_REGISTERS "keeping registers"

struct hook {
	const char *symbol;
	void *replacement;
	uint8_t scope;            /* A hook_scope. */
	bool is_bound_by_name;    /* The loader puts it before the real function. */
	struct entry_shape shape; /* Only for the hooks that share the handlers. */
	/* Set by hooks_resolve(). */
	void *real;
	size_t (*usable_size)(void *block); /* The provider's malloc_usable_size, or NULL. */
	const struct link_map *provider;
	ElfW(Sym) *definition; /* NULL unless calls of `real` are to be redirected. */
	/* Only for a hook at a function's entry. Those are not in the list. */
	const struct patched_module *module;
	uintptr_t entry;
	bool is_libcs, keeps_registers;
	bool is_off; /* The current recording does not want it. */
};

_Static_assert(offsetof(struct hook, replacement) == MACHINE_REPLACEMENT_OFFSET, "machine_keep_registers calls it");

#define DEFINE_HOOK(scope_, symbol_, by_name, type, name, ...) \
	static type hook_##name(__VA_ARGS__); \
	static struct hook entry_##name \
		__attribute__((section("heaptrack_hooks"), used, aligned(8))) = { .symbol = (symbol_), \
										  .replacement = (void *)hook_##name, \
										  .scope = (scope_), \
										  .is_bound_by_name = (by_name) }; \
	static type hook_##name(__VA_ARGS__)

#define HOOK_AS(scope, symbol, ...) DEFINE_HOOK(scope, symbol, false, __VA_ARGS__)

/* A hook that is reached by redirection alone. Exporting `mallocx`, say, would make programs think they had jemalloc.
 */
#define HOOK(scope, type, name, ...) HOOK_AS(scope, #name, type, name, __VA_ARGS__)

/* A hook that the loader also binds by name, so that it is called before the library's constructor has run. */
#define EXPORTED_HOOK(scope, type, name, ...) \
	type exported_##name(__VA_ARGS__) __asm__(#name) __attribute__((alias("hook_" #name), visibility("default"))); \
	DEFINE_HOOK(scope, #name, (scope) != HOOK_API, type, name, __VA_ARGS__)

#define REAL(name) ((__typeof__(&hook_##name))entry_##name.real)

extern struct hook __start_heaptrack_hooks[] __attribute__((visibility("hidden")));
extern struct hook __stop_heaptrack_hooks[] __attribute__((visibility("hidden")));

#define FOR_EACH_HOOK(hook) \
	for (struct hook * (hook) = __start_heaptrack_hooks; (hook) < __stop_heaptrack_hooks; (hook)++)

/* What hooks_resolve() found out. */
struct hook_setting {
	bool resolved, preloaded;
	bool allocator_built_in; /* The program's own malloc comes before ours. */
	bool redirection_failed;

	/* After an attach, the allocators that cannot be unloaded are hooked at their entries. The last place is for
	 * the C++ runtime, and unused places are NULL. */
	const struct link_map *lasting_allocators[WIRE_MAX_PLANS - 1];
	bool awaits_entries;       /* They have been neither hooked nor redirected yet. */
	bool libraries_are_hooked; /* At their entries. */

	bool is_starting; /* The program's own code has not run yet. */
	bool built_in_is_hooked;
	const char *built_in_problem; /* Why its plan could not be carried out, or NULL. */
};

extern struct hook_setting hook_setting;

/* Finds the real functions. Call while no module can come or go: before main, or from the constructor. */
void hooks_resolve(void);

/* Whether the code at this address belongs to a library that replaces malloc. */
bool hooks_is_allocator_code(uintptr_t address);

/* Whether the module is jemalloc, tcmalloc or mimalloc. */
bool hooks_is_known_allocator(const struct image *image);

/* Whether the module is another build of this library, which an earlier heaptrack has loaded. That one has redirected
 * the calls before us, so its idle hooks are our real functions. */
bool hooks_is_other_build(const struct image *image);

/* Whether a hook's work is done at the real function's entry, or is yet to be. */
bool hooks_is_left_to_entry(const struct hook *hook);

/* Where the trampoline of an entry with this shape leads. */
void *hooks_handler(struct entry_shape shape, bool keeps_registers);

/* The real function of a hook in another file. */
void *hooks_real(const char *symbol);
