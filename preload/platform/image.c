#include "preload/platform/image.h"

#include <string.h>

#include "common/base/cursor.h"
#include "common/base/macros.h"
#include "preload/platform/system.h"

/* It is linked first among the hot variables, and so aligns them all. */
HOT_VARIABLE _Alignas(32) const struct r_debug *image_loader = &_r_debug;

void image_find_loader(void)
{
	/* A program that names _r_debug has a stale copy of it; DT_DEBUG points at the loader's own. */
	for (const ElfW(Dyn) *entry = _r_debug.r_map->l_ld; entry && entry->d_tag != DT_NULL; entry++)
		if (entry->d_tag == DT_DEBUG && entry->d_un.d_ptr)
			image_loader = (const struct r_debug *)entry->d_un.d_ptr;
}

const struct link_map *image_own_map(void)
{
	const struct link_map *map = _r_debug.r_map;
	while (map && map->l_ld != _DYNAMIC)
		map = map->l_next;
	return map;
}

/* The real functions must be found even if the kernel will not answer, and the loader's pointers are nearly always
 * good. */
static bool may_be_read(uintptr_t address)
{
	return system_probe(address) != SYSTEM_UNREADABLE;
}

static bool is_elf_header(uintptr_t address)
{
	return may_be_read(address) && memcmp((const void *)address, ELFMAG, SELFMAG) == 0;
}

bool image_read(const struct link_map *map, struct image *image)
{
	image->map = map;
	/* The main program may have gaps, for which the loader reports each piece apart. */
	if (map == _r_debug.r_map) {
		struct libc_segments segments = libc_program_segments();
		return elf_image_read(NULL, map->l_addr, segments.address, segments.count, &image->elf);
	}
	struct address_range range;
	if (!libc_find_module((uintptr_t)map->l_ld, &range) ||
	    !(is_elf_header(range.start) || is_elf_header(range.start = map->l_addr)))
		return false;
	const ElfW(Ehdr) *header = (const ElfW(Ehdr) *)range.start;
	uintptr_t segments = range.start + header->e_phoff;
	return may_be_read(segments + header->e_phnum * sizeof(ElfW(Phdr)) - 1) &&
	       elf_image_read(NULL, map->l_addr, segments, header->e_phnum, &image->elf);
}

ElfW(Sym) *image_find_symbol(const struct image *image, const char *name)
{
	ElfW(Sym) symbol;
	uint32_t index = elf_image_find_symbol(NULL, &image->elf, name, &symbol);
	return index ? (ElfW(Sym) *)image->elf.symbols + index : NULL;
}

/* Symbols of one name are in one chain of the hash table, and a chain's symbols lie together. */
ElfW(Sym) *image_next_version(const struct image *image, const ElfW(Sym) *symbol, ElfW(Sym) *previous)
{
	ElfW(Sym) *symbols = (ElfW(Sym) *)image->elf.symbols;
	const char *names = (const char *)image->elf.strings;
	if (!image->elf.gnu_hash || !image->elf.versions)
		return NULL;
	const uint32_t *chains = (const uint32_t *)elf_image_gnu_hash(NULL, &image->elf).chains;
	size_t index = (previous ?: symbol) - symbols;
	if (previous && (chains[index++] & 1))
		return NULL;
	while (!previous && symbols[index - 1].st_shndx != SHN_UNDEF && !(chains[index - 1] & 1))
		index--;
	for (;; index++) {
		if (&symbols[index] != symbol && strcmp(names + symbols[index].st_name, names + symbol->st_name) == 0)
			return &symbols[index];
		if (chains[index] & 1)
			return NULL;
	}
}

void *image_symbol_address(const struct image *image, const ElfW(Sym) *symbol)
{
	uintptr_t address = image->map->l_addr + symbol->st_value;
	return ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC ? ((void *(*)(void))address)() : (void *)address;
}

bool image_is_named(const struct image *image, const char *prefix)
{
	const char *path = image->map->l_name, *slash = strrchr(path, '/');
	return strncmp(slash ? slash + 1 : path, prefix, strlen(prefix)) == 0;
}

size_t image_find_note(const struct image *image, const char *owner, uint32_t type, const uint8_t **contents)
{
	FOR_EACH_SEGMENT (segment, &image->elf) {
		uintptr_t start = image->map->l_addr + segment->p_vaddr;
		if (segment->p_type != PT_NOTE || !elf_image_holds(&image->elf, start) || !may_be_read(start))
			continue;
		struct cursor cur = cursor_over((const void *)start, segment->p_memsz);
		size_t unit = segment->p_align == 8 ? 8 : 4;
		ElfW(Nhdr) note;
		const uint8_t *name;
		while (cursor_copy(&cur, sizeof note, &note) &&
		       cursor_take(&cur, ALIGN_UP(sizeof note + note.n_namesz, unit) - sizeof note, &name) &&
		       cursor_take(&cur, ALIGN_UP(note.n_descsz, unit), contents))
			if (note.n_type == type && note.n_namesz > strlen(owner) &&
			    memcmp(name, owner, strlen(owner) + 1) == 0)
				return note.n_descsz;
	}
	return 0;
}
