#include "preload/platform/image.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/auxv.h>

#include "common/base/cursor.h"
#include "common/base/macros.h"
#include "preload/platform/system.h"

const struct r_debug *image_loader(void)
{
	/* A program that names _r_debug has a stale copy of it; DT_DEBUG points at the loader's own. */
	for (const ElfW(Dyn) *entry = _r_debug.r_map->l_ld; entry && entry->d_tag != DT_NULL; entry++)
		if (entry->d_tag == DT_DEBUG && entry->d_un.d_ptr)
			return (const struct r_debug *)entry->d_un.d_ptr;
	return &_r_debug;
}

const struct link_map *image_own_map(void)
{
	const struct link_map *map = _r_debug.r_map;
	while (map && map->l_ld != _DYNAMIC)
		map = map->l_next;
	return map;
}

static bool find_segments(struct image *image)
{
	struct dl_find_object found;
	if (image->map == _r_debug.r_map) {
		/* The main program may have gaps, for which _dl_find_object reports each piece apart. */
		image->segments = (const ElfW(Phdr) *)getauxval(AT_PHDR);
		image->segment_count = getauxval(AT_PHNUM);
		return true;
	}
	if (_dl_find_object(image->map->l_ld, &found) != 0)
		return false;
	const ElfW(Ehdr) *header = found.dlfo_map_start;
	if (!system_is_readable((uintptr_t)header) || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
		header = (const ElfW(Ehdr) *)image->map->l_addr;
	if (!system_is_readable((uintptr_t)header) || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
		return false;
	image->segments = (const ElfW(Phdr) *)((uintptr_t)header + header->e_phoff);
	image->segment_count = header->e_phnum;
	return system_is_readable((uintptr_t)(image->segments + image->segment_count) - 1);
}

static void find_extent(struct image *image)
{
	image->start = UINTPTR_MAX;
	for (size_t i = 0; i < image->segment_count; i++) {
		const ElfW(Phdr) *segment = &image->segments[i];
		if (segment->p_type != PT_LOAD)
			continue;
		image->start = MIN(image->start, image->map->l_addr + segment->p_vaddr);
		image->end = MAX(image->end, image->map->l_addr + segment->p_vaddr + segment->p_memsz);
	}
}

static void read_dynamic_section(struct image *image)
{
	size_t relative_count = 0;
	for (const ElfW(Dyn) *entry = image->map->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
		uintptr_t value = entry->d_un.d_ptr;
		/* The loader has added the bias, unless the section is read-only. */
		void *address = (void *)(image_holds(image, value) ? value : image->map->l_addr + value);
		switch (entry->d_tag) {
		case DT_SYMTAB:
			image->symbols = address;
			break;
		case DT_STRTAB:
			image->strings = address;
			break;
		case DT_GNU_HASH:
			image->gnu_hash = address;
			break;
		case DT_HASH:
			image->sysv_hash = address;
			break;
		case DT_VERSYM:
			image->versions = address;
			break;
		case DT_JMPREL:
			image->plt_relocations.items = address;
			break;
		case DT_PLTRELSZ:
			image->plt_relocations.count = value / sizeof(ElfW(Rela));
			break;
		case DT_RELA:
			image->data_relocations.items = address;
			break;
		case DT_RELASZ:
			image->data_relocations.count = value / sizeof(ElfW(Rela));
			break;
		case DT_RELACOUNT:
			relative_count = value;
			break;
		default:
			break;
		}
	}
	if (relative_count && relative_count <= image->data_relocations.count) {
		image->data_relocations.items += relative_count;
		image->data_relocations.count -= relative_count;
	}
}

bool image_read(const struct link_map *map, struct image *image)
{
	*image = (struct image){ .map = map };
	if (!find_segments(image))
		return false;
	find_extent(image);
	read_dynamic_section(image);
	return image->start < image->end;
}

static bool defines(const struct image *image, uint32_t index, const char *name)
{
	enum { VERSION_HIDDEN = 0x8000 };
	const ElfW(Sym) *symbol = &image->symbols[index];
	return symbol->st_shndx != SHN_UNDEF && !(image->versions && image->versions[index] & VERSION_HIDDEN) &&
	       strcmp(image->strings + symbol->st_name, name) == 0;
}

static ElfW(Sym) *find_by_gnu_hash(const struct image *image, const char *name)
{
	uint32_t hash = 5381;
	for (const char *letter = name; *letter; letter++)
		hash = hash * 33 + (unsigned char)*letter;
	uint32_t bucket_count = image->gnu_hash[0], first_hashed = image->gnu_hash[1];
	const uint32_t *buckets = image->gnu_hash + 4 + image->gnu_hash[2] * (sizeof(ElfW(Addr)) / sizeof *buckets);
	for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index; index++) {
		uint32_t chained = buckets[bucket_count + index - first_hashed];
		if ((chained | 1) == (hash | 1) && defines(image, index, name))
			return &image->symbols[index];
		if (chained & 1)
			break;
	}
	return NULL;
}

static ElfW(Sym) *find_by_sysv_hash(const struct image *image, const char *name)
{
	uint32_t hash = 0;
	for (const char *letter = name; *letter; letter++) {
		hash = (hash << 4) + (unsigned char)*letter;
		hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
	}
	uint32_t bucket_count = image->sysv_hash[0];
	const uint32_t *buckets = image->sysv_hash + 2, *chains = buckets + bucket_count;
	for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index; index = chains[index])
		if (defines(image, index, name))
			return &image->symbols[index];
	return NULL;
}

ElfW(Sym) *image_find_symbol(const struct image *image, const char *name)
{
	if (!image->symbols || !image->strings)
		return NULL;
	if (image->gnu_hash)
		return find_by_gnu_hash(image, name);
	return image->sysv_hash ? find_by_sysv_hash(image, name) : NULL;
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

size_t image_build_id(const struct image *image, const uint8_t **build_id)
{
	for (size_t i = 0; i < image->segment_count; i++) {
		const ElfW(Phdr) *segment = &image->segments[i];
		uintptr_t start = image->map->l_addr + segment->p_vaddr;
		if (segment->p_type != PT_NOTE || !image_holds(image, start) || !system_is_readable(start))
			continue;
		struct cursor cur = cursor_over((const void *)start, segment->p_memsz);
		size_t unit = segment->p_align == 8 ? 8 : 4;
		ElfW(Nhdr) note;
		const uint8_t *name;
		while (cursor_copy(&cur, sizeof note, &note) &&
		       cursor_take(&cur, ALIGN_UP(sizeof note + note.n_namesz, unit) - sizeof note, &name) &&
		       cursor_take(&cur, ALIGN_UP(note.n_descsz, unit), build_id))
			if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == 4 && memcmp(name, "GNU", 4) == 0)
				return note.n_descsz;
	}
	return 0;
}
