/* The modules of another process and their exported symbols, read from its memory and never from files: those may
 * be out of sight, replaced or deleted. */
#pragma once

#include <sys/types.h>

#include "common/base/error.h"
#include "common/base/memory.h"
#include "common/process/elf_image.h"

enum module_role {
	MODULE_OTHER,
	MODULE_PROGRAM,
	MODULE_LIBC, /* Also libpthread and libdl, where they are libraries of their own. */
	MODULE_LOADER,
	MODULE_ALLOCATOR, /* A library other than libc that defines an allocation function. */
	MODULE_HEAPTRACK,
};

struct module {
	enum module_role role;
	struct elf_image image;
};

struct modules {
	struct elf_memory memory; /* It borrows the descriptor. */
	ARRAY(struct module) all;
	const struct module *program, *libc, *loader; /* Each may be NULL. */
	char *program_loaded_from; /* The program's path if it was started through the loader, or else NULL. */
	bool program_has_allocator;
	bool is_musl;                  /* Then `libc` is the loader too, and `loader` is NULL. */
	ARRAY(Elf64_Sym) libc_symbols; /* Of all modules with that role. The values are addresses. */
	ARRAY(char) libc_strings;
};

struct remote_symbol {
	uint64_t address; /* For a thread-local variable, its offset in the module's block. */
	uint64_t size;
};

/* Replaces what was read before. Zero the structure before the first call. */
bool modules_read(struct modules *modules, pid_t pid, int memory_fd, struct error *err);
void modules_deinit(struct modules *modules);

const struct module *modules_at(const struct modules *modules, uint64_t address);

/* These give zeros for a symbol that is not defined. */
struct remote_symbol module_symbol(const struct modules *modules, const struct module *module, const char *name);
uint64_t modules_libc_function(const struct modules *modules, const char *name);

/* The same for a library that has been loaded at `base` since the modules were read. */
uint64_t modules_symbol_at_base(const struct modules *modules, uint64_t base, const char *name);

/* The first module that defines the symbol, or NULL. */
const struct module *modules_defining(const struct modules *modules, const char *name);

/* The name of an exported function of libc that holds the address. Unless `names` is NULL, it is one of those. */
const char *modules_libc_function_at(const struct modules *modules, uint64_t address, const char *const *names);

/* Whether the last exported function of libc that starts at or before the address is one of those named. */
bool modules_libc_function_precedes(const struct modules *modules, uint64_t address, const char *const *names);

/* Whether libc defines a symbol version, such as "GLIBC_2.34". */
bool modules_libc_has_version(const struct modules *modules, const char *version);
