/* Reads the modules of this process, by way of the loader's list. Unlike dlsym and dl_iterate_phdr, this takes no lock
 * and allocates nothing, so the caller must know that the module stays loaded. */
#pragma once

#include "common/process/elf_image.h"
#include "preload/platform/own_image.h"
#include "preload/platform/platform.h"

struct image {
	const struct link_map *map;
	struct elf_image elf;
};

/* The loader's list of modules and its state. Known once image_find_loader() has been called. */
extern const struct r_debug *image_loader __attribute__((visibility("hidden")));

void image_find_loader(void);

const struct link_map *image_own_map(void);

static inline bool image_is_own_code(uintptr_t address)
{
	return address >= (uintptr_t)own_start && address < (uintptr_t)own_code_end;
}

bool image_read(const struct link_map *map, struct image *image);

/* Where its code may end, and no other module has begun. */
static inline uintptr_t image_own_end(const struct image *image)
{
	bool is_loader = image_loader->r_brk >= image->elf.start && image_loader->r_brk < image->elf.code_end;
	return is_loader && elf_image_has_gap(&image->elf) ? image->elf.read_only_end : image->elf.end;
}

/* The default version of a symbol that the module defines, or NULL. */
ElfW(Sym) *image_find_symbol(const struct image *image, const char *name);

/* The next of the other versions of that symbol, or NULL. `previous` is NULL at first. */
ElfW(Sym) *image_next_version(const struct image *image, const ElfW(Sym) *symbol, ElfW(Sym) *previous);

void *image_symbol_address(const struct image *image, const ElfW(Sym) *symbol);

/* Whether the module's file name begins with `prefix`. */
bool image_is_named(const struct image *image, const char *prefix);

/* These return the length, or 0 where there is none. */
size_t image_find_note(const struct image *image, const char *owner, uint32_t type, const uint8_t **contents);

static inline size_t image_build_id(const struct image *image, const uint8_t **build_id)
{
	return image_find_note(image, "GNU", NT_GNU_BUILD_ID, build_id);
}

#define FOR_EACH_SEGMENT(segment, elf) \
	for (const ElfW(Phdr) *(segment) = (const void *)(elf)->segments; \
	     (segment) < (const ElfW(Phdr) *)(elf)->segments + (elf)->segment_count; (segment)++)
