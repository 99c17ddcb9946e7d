/* Reads a module's image: the bytes of an ELF file as the loader has mapped them. The image may be in this process, in
 * another one or in a core file, so every table has a bound.
 *
 * The preload library shares this code. It therefore allocates nothing, takes no lock, uses little stack and calls only
 * string functions. The caller must know that the module stays loaded. */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "common/base/macros.h"

enum { ELF_MAX_SEGMENTS = 256, ELF_MAX_DYNAMIC_ENTRIES = 4096, ELF_MAX_CHAIN = 4096, ELF_MAX_NAME_BYTES = 128 };

/* The address space that holds an image. Where a function takes one, NULL stands for this process's own. */
struct elf_memory {
	bool (*read)(void *context, uint64_t address, void *bytes, size_t length);
	void *context;
};

/* Addresses are those in memory, and 0 for a part that the module lacks. */
struct elf_image {
	uint64_t start, end;           /* They include the zero-filled data. */
	uint64_t bias;                 /* What the loader added to the addresses in the file. */
	uint64_t code_end, data_start; /* Of the last executable segment, and of the first writable one. */
	uint64_t read_only_end;        /* Of the last segment before that. */
	uint64_t segments, segment_count, dynamic, unwind_header, tls_bytes;
	uint64_t symbols, strings, strings_bytes, gnu_hash, sysv_hash, versions;
	uint64_t plt_relocations, plt_relocations_bytes, relocations, relocations_bytes, relative_relocation_count;
};

static inline bool elf_fetch(const struct elf_memory *memory, uint64_t address, void *bytes, size_t length)
{
	if (memory)
		return memory->read(memory->context, address, bytes, length);
	memcpy(bytes, (const void *)address, length);
	return true;
}

static inline uint32_t elf_fetch_word(const struct elf_memory *memory, uint64_t table, uint64_t index)
{
	uint32_t word = 0;
	return elf_fetch(memory, table + index * sizeof word, &word, sizeof word) ? word : 0;
}

static inline bool elf_image_holds(const struct elf_image *image, uint64_t address)
{
	return address - image->start < image->end - image->start;
}

/* An older linker leaves 2 MiB before the data, and one for AArch64 leaves 64 KiB. The loader reserves that for the
 * modules that it maps. But the kernel leaves it free when it maps the loader, and later puts other things there, small
 * modules among them. The gap begins at `read_only_end`. */
static inline bool elf_image_has_gap(const struct elf_image *image)
{
	enum { LEAST_GAP_BYTES = 32768 };
	return image->data_start > image->read_only_end + LEAST_GAP_BYTES;
}

static inline void elf_image_take_dynamic_entry(struct elf_image *image, const Elf64_Dyn *entry)
{
	/* The loader has added the bias to addresses, unless the section is read-only. */
	uint64_t value = entry->d_un.d_val, address = elf_image_holds(image, value) ? value : image->bias + value;
	if (entry->d_tag == DT_SYMTAB)
		image->symbols = address;
	else if (entry->d_tag == DT_STRTAB)
		image->strings = address;
	else if (entry->d_tag == DT_STRSZ)
		image->strings_bytes = value;
	else if (entry->d_tag == DT_GNU_HASH)
		image->gnu_hash = address;
	else if (entry->d_tag == DT_HASH)
		image->sysv_hash = address;
	else if (entry->d_tag == DT_VERSYM)
		image->versions = address;
	else if (entry->d_tag == DT_JMPREL)
		image->plt_relocations = address;
	else if (entry->d_tag == DT_PLTRELSZ)
		image->plt_relocations_bytes = value;
	else if (entry->d_tag == DT_RELA)
		image->relocations = address;
	else if (entry->d_tag == DT_RELASZ)
		image->relocations_bytes = value;
	else if (entry->d_tag == DT_RELACOUNT)
		image->relative_relocation_count = value;
}

static inline void elf_image_take_segment(struct elf_image *image, const Elf64_Phdr *segment)
{
	uint64_t start = image->bias + segment->p_vaddr, end = start + segment->p_memsz;
	if (segment->p_type == PT_DYNAMIC)
		image->dynamic = start;
	else if (segment->p_type == PT_GNU_EH_FRAME)
		image->unwind_header = start;
	else if (segment->p_type == PT_TLS)
		image->tls_bytes = segment->p_memsz + segment->p_align;
	if (segment->p_type != PT_LOAD)
		return;
	image->start = MIN(image->start, start);
	image->end = MAX(image->end, end);
	if (segment->p_flags & PF_X)
		image->code_end = end;
	if ((segment->p_flags & PF_W) && !image->data_start)
		image->data_start = start;
	if (!image->data_start)
		image->read_only_end = end;
}

/* Reads an image whose bias and program headers are known, as they are from the loader. */
static inline bool elf_image_read(const struct elf_memory *memory, uint64_t bias, uint64_t segments, size_t count,
				  struct elf_image *image)
{
	*image = (struct elf_image){ .start = UINT64_MAX, .bias = bias, .segments = segments, .segment_count = count };
	for (size_t i = 0; i < count; i++) {
		Elf64_Phdr segment;
		if (!elf_fetch(memory, segments + i * sizeof segment, &segment, sizeof segment))
			return false;
		elf_image_take_segment(image, &segment);
	}
	for (size_t i = 0; image->dynamic && i < ELF_MAX_DYNAMIC_ENTRIES; i++) {
		Elf64_Dyn entry;
		if (!elf_fetch(memory, image->dynamic + i * sizeof entry, &entry, sizeof entry) ||
		    entry.d_tag == DT_NULL)
			break;
		elf_image_take_dynamic_entry(image, &entry);
	}
	return image->start < image->end;
}

/* Reads an image that begins with its ELF header at `start`. False if there is none. */
static inline bool elf_image_read_at(const struct elf_memory *memory, uint64_t start, struct elf_image *image)
{
	Elf64_Ehdr header;
	if (!elf_fetch(memory, start, &header, sizeof header) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
	    header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_phnum > ELF_MAX_SEGMENTS)
		return false;
	uint64_t segments = start + header.e_phoff;
	Elf64_Phdr first;
	for (size_t i = 0; i < header.e_phnum && elf_fetch(memory, segments + i * sizeof first, &first, sizeof first);
	     i++) {
		if (first.p_type != PT_LOAD)
			continue;
		bool read = elf_image_read(memory, start - (first.p_vaddr - first.p_offset), segments, header.e_phnum,
					   image);
		image->start = start;
		return read;
	}
	return false;
}

static inline bool elf_image_defines_at(const struct elf_memory *memory, const struct elf_image *image, uint32_t index,
					const char *name, Elf64_Sym *symbol)
{
	enum { VERSION_HIDDEN = 0x8000 };
	Elf64_Versym version = 0;
	if (!elf_fetch(memory, image->symbols + index * sizeof *symbol, symbol, sizeof *symbol) ||
	    (image->versions &&
	     !elf_fetch(memory, image->versions + index * sizeof version, &version, sizeof version)) ||
	    symbol->st_shndx == SHN_UNDEF || (version & VERSION_HIDDEN))
		return false;
	if (!memory)
		return strcmp((const char *)image->strings + symbol->st_name, name) == 0;
	char found[ELF_MAX_NAME_BYTES];
	size_t length = strlen(name) + 1;
	return length <= sizeof found && elf_fetch(memory, image->strings + symbol->st_name, found, length) &&
	       memcmp(found, name, length) == 0;
}

struct elf_gnu_hash {
	uint64_t bucket_count, buckets, chains; /* A symbol's index leads to its word in `chains`. */
};

static inline struct elf_gnu_hash elf_image_gnu_hash(const struct elf_memory *memory, const struct elf_image *image)
{
	struct {
		uint32_t bucket_count, first_symbol, filter_words, filter_shift;
	} header;
	if (!elf_fetch(memory, image->gnu_hash, &header, sizeof header))
		return (struct elf_gnu_hash){ 0 };
	uint64_t count = header.bucket_count;
	uint64_t buckets = image->gnu_hash + sizeof header + header.filter_words * sizeof(Elf64_Addr);
	return (struct elf_gnu_hash){ count, buckets, buckets + (count - header.first_symbol) * sizeof(uint32_t) };
}

static inline uint32_t elf_image_find_by_gnu_hash(const struct elf_memory *memory, const struct elf_image *image,
						  const char *name, Elf64_Sym *symbol)
{
	uint32_t hash = 5381;
	for (const char *letter = name; *letter; letter++)
		hash = hash * 33 + (unsigned char)*letter;
	struct elf_gnu_hash table = elf_image_gnu_hash(memory, image);
	uint32_t first = table.bucket_count ? elf_fetch_word(memory, table.buckets, hash % table.bucket_count) : 0;
	for (uint32_t index = first; first && index - first < ELF_MAX_CHAIN; index++) {
		uint32_t entry = elf_fetch_word(memory, table.chains, index);
		if ((entry | 1) == (hash | 1) && elf_image_defines_at(memory, image, index, name, symbol))
			return index;
		if (entry & 1)
			break;
	}
	return 0;
}

static inline uint32_t elf_image_find_by_sysv_hash(const struct elf_memory *memory, const struct elf_image *image,
						   const char *name, Elf64_Sym *symbol)
{
	uint32_t hash = 0;
	for (const char *letter = name; *letter; letter++) {
		hash = (hash << 4) + (unsigned char)*letter;
		hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
	}
	uint64_t bucket_count = elf_fetch_word(memory, image->sysv_hash, 0);
	uint32_t index = bucket_count ? elf_fetch_word(memory, image->sysv_hash, 2 + hash % bucket_count) : 0;
	for (int steps = 0; index && steps < ELF_MAX_CHAIN; steps++) {
		if (elf_image_defines_at(memory, image, index, name, symbol))
			return index;
		index = elf_fetch_word(memory, image->sysv_hash, 2 + bucket_count + index);
	}
	return 0;
}

/* Finds the default version of a symbol that the module defines. Returns its index in `symbols`, or 0. */
static inline uint32_t elf_image_find_symbol(const struct elf_memory *memory, const struct elf_image *image,
					     const char *name, Elf64_Sym *symbol)
{
	if (!image->symbols || !image->strings)
		return 0;
	if (image->gnu_hash)
		return elf_image_find_by_gnu_hash(memory, image, name, symbol);
	return image->sysv_hash ? elf_image_find_by_sysv_hash(memory, image, name, symbol) : 0;
}
