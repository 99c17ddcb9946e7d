/* The memory, threads and modules of a process at one moment: a stopped one, or a core file.
 * What it holds is untrusted. Empty when zeroed; not thread-safe. */
#pragma once

#include <string.h>

#include "common/heap/machine.h"
#include "common/process/elf_image.h"
#include "common/process/process_maps.h"
#include "common/process/ranges.h"

enum page_state {
	PAGE_RESIDENT = 1,
	PAGE_WRITTEN = 2 /* It may differ from zeroes or from its file. Others hold no pointers. */
};

struct image_module {
	const char *path;
	struct range range; /* With its zero-filled data. */
	struct range data;  /* From its first writable segment on. */
	uint64_t bias, tls_bytes;
	struct data_symbols *symbols; /* Read when first needed. */
};

struct image_source {
	bool (*read_page)(void *context, uint64_t address, void *page);
	unsigned (*page_state)(void *context, uint64_t address);
	/* For a page without a state: the next one in its mapping that may have one, or the mapping's end. */
	uint64_t (*skip_untouched)(void *context, const struct mapping *mapping, uint64_t page);
	/* A descriptor for the very file that was mapped, or -1. */
	int (*open_file)(void *context, const struct mapping *mapping);
	void (*close)(void *context);
};

enum { IMAGE_CACHED_PAGES = 1024 };

struct image {
	struct process_maps maps;
	ARRAY(struct thread_state) threads;
	ARRAY(struct image_module) modules; /* In rising order of address. */

	const struct image_source *source;
	void *context;
	struct page_cache {
		uint64_t pages[IMAGE_CACHED_PAGES][MACHINE_PAGE_BYTES / sizeof(uint64_t)];
		uint64_t tags[IMAGE_CACHED_PAGES]; /* The page's number plus 1. */
	} * cache;
};

/* For a source, once it has filled in the maps. */
void image_start(struct image *image, const struct image_source *source, void *context);
void image_deinit(struct image *image);

/* The aligned word at the address and those after it in its page, or NULL. Valid until the next read. */
const uint64_t *image_words(struct image *image, uint64_t address);

bool image_read(struct image *image, uint64_t address, void *bytes, size_t length);

struct elf_memory image_as_elf_memory(struct image *image);

/* An aligned word, or 0 if it cannot be read. */
static inline uint64_t image_word(struct image *image, uint64_t address)
{
	const uint64_t *word = image_words(image, address);
	return word ? *word : 0;
}

static inline unsigned image_page_state(struct image *image, uint64_t address)
{
	return image->source->page_state(image->context, address);
}

/* The next page that may have a state. Mappings can be terabytes of nothing. */
uint64_t image_next_page(struct image *image, uint64_t page);

/* Each returns NULL if there is none. The prefix is that of the file's name. */
struct image_module *image_module_at(const struct image *image, uint64_t address);
struct image_module *image_module_named(const struct image *image, const char *prefix);

/* The module that glibc is in: its own, or the program if that is linked statically. */
struct image_module *image_libc(const struct image *image);

bool module_is_libc(const struct image_module *module);
bool module_is_loader(const struct image_module *module);

/* "jemalloc" and the like for the library of an allocator, else NULL. */
const char *module_allocator_name(const struct image_module *module);

/* The name of such a library among the modules, or NULL. */
const char *image_other_allocator(const struct image *image);

/* The mangled name of the variable or vtable that holds the address, or NULL. */
const char *image_data_symbol(struct image *image, uint64_t address);

bool mapping_is_anonymous(const struct mapping *mapping);
