#include "common/symbols/elf_file.h"

#include <endian.h>
#include <gelf.h>
#include <stdlib.h>

#include "common/base/memory.h"

enum { COMPRESSED_WITH_ZSTD = 2 }; /* ELFCOMPRESS_ZSTD, which older headers lack. */

static struct cursor build_id_among(Elf_Data *notes)
{
	GElf_Nhdr note;
	size_t name, description;
	for (size_t next = 0; notes && (next = gelf_getnote(notes, next, &note, &name, &description));) {
		const char *bytes = notes->d_buf;
		if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == 4 && memcmp(bytes + name, "GNU", 4) == 0)
			return cursor_over(bytes + description, note.n_descsz);
	}
	return cursor_over(NULL, 0);
}

/* Debug files have only the section, and files without section headers only the segment. */
static struct cursor find_build_id(Elf *elf)
{
	struct cursor id = { 0 };
	GElf_Shdr header;
	for (Elf_Scn *section = NULL; !id.pos && (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_NOTE)
			id = build_id_among(elf_getdata(section, NULL));
	GElf_Phdr segment;
	for (int i = 0; !id.pos && gelf_getphdr(elf, i, &segment); i++)
		if (segment.p_type == PT_NOTE)
			id = build_id_among(elf_getdata_rawchunk(elf, segment.p_offset, segment.p_filesz,
								 segment.p_align == 8 ? ELF_T_NHDR8 : ELF_T_NHDR));
	return id;
}

struct elf_file *elf_file_open(int fd, int root_fd, const char *path)
{
	elf_version(EV_CURRENT);
	Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	const Elf64_Ehdr *header = elf64_getehdr(elf);
	size_t size = 0;
	const char *contents = header && header->e_ident[EI_DATA] == ELFDATA2LSB ? elf_rawfile(elf, &size) : NULL;
	if (!contents) {
		elf_end(elf);
		return NULL;
	}
	elf_cntl(elf, ELF_C_FDDONE);
	struct elf_file *file = must_calloc(1, sizeof *file);
	*file = (struct elf_file){ elf, cursor_over(contents, size), find_build_id(elf), must_strdup(path), root_fd };
	return file;
}

void elf_file_close(struct elf_file *file)
{
	if (!file)
		return;
	elf_end(file->elf);
	free(file->path);
	free(file);
}

/* Returns the name under which the section was found, or NULL. */
static const char *find_section(const struct elf_file *file, const char *wanted, GElf_Shdr *header)
{
	size_t names;
	if (elf_getshdrstrndx(file->elf, &names) != 0)
		return NULL;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		if (!gelf_getshdr(section, header) || header->sh_type == SHT_NOBITS)
			continue;
		const char *name = elf_strptr(file->elf, names, header->sh_name);
		if (name && name[0] == '.' && strcmp(name + 1 + (name[1] == 'z'), wanted + 1) == 0)
			return name;
	}
	return NULL;
}

bool elf_file_has_section(const struct elf_file *file, const char *name)
{
	GElf_Shdr header;
	return find_section(file, name, &header);
}

struct section elf_file_section(const struct elf_file *file, const char *name)
{
	const struct section damaged = { .damaged = true };
	GElf_Shdr header;
	const char *found = find_section(file, name, &header);
	if (!found)
		return (struct section){ 0 };
	size_t file_bytes = cursor_left(&file->contents);
	if (header.sh_offset > file_bytes || header.sh_size > file_bytes - header.sh_offset)
		return damaged;
	struct cursor stored = cursor_over(file->contents.pos + header.sh_offset, header.sh_size);

	uint64_t size;
	if (found[1] == 'z' && cursor_skip(&stored, "ZLIB") && cursor_number(&stored, 8, &size))
		return section_packed(stored, SECTION_ZLIB, be64toh(size));
	if (!(header.sh_flags & SHF_COMPRESSED))
		return section_plain(stored);
	Elf64_Chdr packing;
	if (!cursor_copy(&stored, sizeof packing, &packing))
		return damaged;
	if (packing.ch_type == ELFCOMPRESS_ZLIB)
		return section_packed(stored, SECTION_ZLIB, packing.ch_size);
	if (packing.ch_type == COMPRESSED_WITH_ZSTD)
		return section_packed(stored, SECTION_ZSTD, packing.ch_size);
	return damaged;
}
