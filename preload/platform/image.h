/* A loaded module, read from memory. Unlike dlsym and dl_iterate_phdr, this takes no lock and allocates nothing, so
 * the caller must know that the module stays loaded. */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

struct image {
	const struct link_map *map;
	uintptr_t start, end;
	const ElfW(Phdr) *segments;
	size_t segment_count;
	ElfW(Sym) *symbols;
	const char *strings;
	const uint32_t *gnu_hash, *sysv_hash;
	const ElfW(Versym) *versions;
	struct image_relocations {
		const ElfW(Rela) *items;
		size_t count;
	} plt_relocations, data_relocations;
};

/* The loader's list of modules and its state. */
const struct r_debug *image_loader(void);

const struct link_map *image_own_map(void);

bool image_read(const struct link_map *map, struct image *image);

/* The default version of a symbol that the module defines, or NULL. */
ElfW(Sym) *image_find_symbol(const struct image *image, const char *name);

void *image_symbol_address(const struct image *image, const ElfW(Sym) *symbol);

/* Whether the module's file name begins with `prefix`. */
bool image_is_named(const struct image *image, const char *prefix);

/* Returns the length, or 0 where there is none. */
size_t image_build_id(const struct image *image, const uint8_t **build_id);

static inline bool image_holds(const struct image *image, uintptr_t address)
{
	return address - image->start < image->end - image->start;
}
