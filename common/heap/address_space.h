/* The memory, threads and modules of a process at one moment. They come from a source: a stopped process or a core
 * file.
 *
 * Nothing in that memory is trusted, so every read may fail, and every loop over it needs a bound. An address space is
 * empty when zeroed, and is not thread-safe. */
#pragma once

#include <string.h>

#include "common/process/elf_image.h"
#include "common/process/platform/platform.h"
#include "common/process/process_maps.h"
#include "common/process/ranges.h"

enum page_state {
	PAGE_RESIDENT = 1,
	PAGE_WRITTEN = 2, /* It may differ from zeroes or from its file. Only such pages can hold pointers. */
	PAGE_SHARED = 4,  /* Others have it too, as they do the kernel's page of zeroes. */
};

struct space_module {
	const char *path;
	struct elf_image image;
	struct range data;            /* From its first writable segment to its end. */
	struct data_symbols *symbols; /* Read when first needed. */
};

struct space_source {
	bool (*read_page)(void *context, uint64_t address, void *page);
	unsigned (*page_state)(void *context, uint64_t address);
	/* For a page without a state: the next one in its mapping that may have one, or the mapping's end. */
	uint64_t (*skip_untouched)(void *context, const struct mapping *mapping, uint64_t page);
	/* A descriptor for the very file that was mapped, or -1. */
	int (*open_file)(void *context, const struct mapping *mapping);
	void (*close)(void *context);
};

enum { SPACE_CACHED_PAGES = 1024 };

struct address_space {
	const struct processor *processor;
	struct process_maps maps;
	ARRAY(struct thread_state) threads;
	ARRAY(struct space_module) modules; /* In rising order of address. */

	const struct space_source *source;
	void *context;
	struct page_cache {
		uint64_t pages[SPACE_CACHED_PAGES][MACHINE_PAGE_BYTES / sizeof(uint64_t)];
		uint64_t tags[SPACE_CACHED_PAGES]; /* The page's number plus 1. */
	} * cache;
};

/* For a source, once it has filled in the processor, the threads and the maps. */
void space_start(struct address_space *space, const struct space_source *source, void *context);
void space_deinit(struct address_space *space);

/* The aligned word at the address and those after it in its page, or NULL. Valid until the next read. */
const uint64_t *space_words(struct address_space *space, uint64_t address);

bool space_read(struct address_space *space, uint64_t address, void *bytes, size_t length);

struct elf_memory space_memory(struct address_space *space);

/* An aligned word, or 0 if it cannot be read. */
static inline uint64_t space_word(struct address_space *space, uint64_t address)
{
	const uint64_t *word = space_words(space, address);
	return word ? *word : 0;
}

static inline unsigned space_page_state(struct address_space *space, uint64_t address)
{
	return space->source->page_state(space->context, address);
}

/* The next page that may have a state. Mappings can be terabytes of nothing. */
uint64_t space_next_page(struct address_space *space, uint64_t page);

/* Each returns NULL if there is none. The prefix is that of the file's name. */
struct space_module *space_module_at(const struct address_space *space, uint64_t address);
struct space_module *space_module_named(const struct address_space *space, const char *prefix);

/* The module that glibc is in: its own, or the program if that is linked statically. */
struct space_module *space_libc(const struct address_space *space);

bool module_is_libc(const struct space_module *module);
bool module_is_loader(const struct space_module *module);

/* "jemalloc" and the like for the library of an allocator, else NULL. */
const char *module_allocator_name(const struct space_module *module);

/* The name of such a library among the modules, or NULL. */
const char *space_other_allocator(const struct address_space *space);

/* What to call an allocator that the program's file shows, or NULL. */
const char *space_built_in_allocator(const struct address_space *space);

/* A descriptor for the very file that was loaded, or -1. */
int space_open_module(const struct address_space *space, const struct space_module *module);

/* The mangled name of the variable or vtable that holds the address, or NULL. */
const char *space_data_symbol(struct address_space *space, uint64_t address);

bool mapping_is_anonymous(const struct mapping *mapping);
