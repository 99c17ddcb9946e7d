#include "common/allocators/module_code.h"

#include "common/base/macros.h"

static const Elf64_Phdr *segments(const struct elf_file *file, size_t *count)
{
	const Elf64_Phdr *first = elf64_getphdr(file->elf);
	/* libelf points into the file, where a damaged one may have put its headers at any offset. */
	if (!first || (uintptr_t)first % _Alignof(Elf64_Phdr) || elf_getphdrnum(file->elf, count) != 0)
		*count = 0;
	return first;
}

struct cursor module_bytes_from(const struct elf_file *file, uint64_t address, unsigned flags)
{
	size_t count, file_bytes = cursor_left(&file->contents);
	const Elf64_Phdr *all = segments(file, &count);
	for (size_t i = 0; i < count; i++) {
		uint64_t offset = address - all[i].p_vaddr;
		if (all[i].p_type == PT_LOAD && offset < all[i].p_filesz && (all[i].p_flags & flags) == flags &&
		    all[i].p_offset <= file_bytes && all[i].p_filesz <= file_bytes - all[i].p_offset)
			return cursor_over(file->contents.pos + all[i].p_offset + offset, all[i].p_filesz - offset);
	}
	return cursor_over("", 0);
}

const Elf64_Phdr *module_segment(const struct elf_file *file, uint32_t type)
{
	size_t count;
	const Elf64_Phdr *all = segments(file, &count);
	for (size_t i = 0; i < count; i++)
		if (all[i].p_type == type)
			return &all[i];
	return NULL;
}

uint64_t module_segment_start(const struct elf_file *file, uint64_t address)
{
	size_t count;
	const Elf64_Phdr *all = segments(file, &count);
	for (size_t i = 0; i < count; i++)
		if (all[i].p_type == PT_LOAD && address - all[i].p_vaddr < all[i].p_filesz)
			return all[i].p_vaddr;
	return address;
}

uint64_t module_end(const struct elf_file *file)
{
	size_t count;
	const Elf64_Phdr *all = segments(file, &count);
	uint64_t end = 0;
	for (size_t i = 0; i < count; i++)
		if (all[i].p_type == PT_LOAD)
			end = MAX(end, all[i].p_vaddr + all[i].p_memsz);
	return end;
}

struct range module_function_before(const struct elf_file *file, uint64_t address)
{
	const Elf64_Phdr *segment = module_segment(file, PT_GNU_EH_FRAME);
	struct cursor table = segment ? module_bytes_from(file, segment->p_vaddr, PF_R) : cursor_over("", 0);
	/* The version, and the only encodings that linkers write. */
	uint32_t frames_and_count[2];
	if (!segment || !cursor_skip(&table, "\x01\x1b\x03\x3b") ||
	    !cursor_copy(&table, sizeof frames_and_count, frames_and_count))
		return (struct range){ 0 };
	/* Each row has a function's start and its entry, in rising order. */
	int32_t row[2], found[2] = { 0 };
	for (size_t low = 0, high = MIN(frames_and_count[1], cursor_left(&table) / sizeof row); low < high;) {
		size_t middle = (low + high) / 2;
		memcpy(row, table.pos + middle * sizeof row, sizeof row);
		if (segment->p_vaddr + row[0] <= address) {
			memcpy(found, row, sizeof row);
			low = middle + 1;
		} else {
			high = middle;
		}
	}
	struct {
		uint32_t length, common_entry;
		int32_t start;
		uint32_t bytes;
	} entry;
	uint64_t start = segment->p_vaddr + found[0], at = segment->p_vaddr + found[1];
	struct cursor bytes = module_bytes_from(file, at, PF_R);
	/* The start, which the entry repeats, shows whether it has the usual encoding. */
	if (!found[1] || !cursor_copy(&bytes, sizeof entry, &entry) ||
	    at + offsetof(__typeof__(entry), start) + entry.start != start)
		return (struct range){ 0 };
	return (struct range){ start, start + entry.bytes };
}

uint64_t module_end_of_gap(const struct elf_file *file, uint64_t address)
{
	struct cursor rest = module_bytes_from(file, address, PF_X);
	uint64_t end = address + cursor_left(&rest);
	bool follows_section = false;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		const Elf64_Shdr *header = elf64_getshdr(section);
		if (!header || (uintptr_t)header % _Alignof(Elf64_Shdr) || !(header->sh_flags & SHF_ALLOC) ||
		    !header->sh_size)
			continue;
		follows_section |= header->sh_addr + header->sh_size == address;
		if (header->sh_addr + header->sh_size > address)
			end = MIN(end, MAX(header->sh_addr, address));
	}
	return follows_section ? end : address;
}

static struct cursor plain_section(const struct elf_file *file, const char *name, size_t alignment)
{
	struct section section = elf_file_section(file, name);
	bool is_usable = section.packing == SECTION_PLAIN && section.bytes && (uintptr_t)section.bytes % alignment == 0;
	return is_usable ? cursor_over(section.bytes, section.size) : cursor_over("", 0);
}

struct symbols module_symbols(const struct elf_file *file, bool dynamic)
{
	struct cursor table = plain_section(file, dynamic ? ".dynsym" : ".symtab", _Alignof(Elf64_Sym));
	struct cursor names = plain_section(file, dynamic ? ".dynstr" : ".strtab", 1);
	if (!cursor_left(&table) || !cursor_left(&names) || names.end[-1] != '\0')
		return (struct symbols){ .names = cursor_over("", 0) };
	return (struct symbols){ (const Elf64_Sym *)table.pos, cursor_left(&table) / sizeof(Elf64_Sym), names };
}

const char *module_import_at(const struct elf_file *file, uint64_t slot)
{
	static const char *const tables[] = { ".rela.plt", ".rela.dyn" };
	struct symbols symbols = module_symbols(file, true);
	for (size_t i = 0; i < ARRAY_LENGTH(tables); i++) {
		struct cursor table = plain_section(file, tables[i], 1);
		for (Elf64_Rela row; cursor_copy(&table, sizeof row, &row);)
			if (row.r_offset == slot && ELF64_R_SYM(row.r_info) < symbols.count)
				return symbols_name(&symbols, &symbols.items[ELF64_R_SYM(row.r_info)]);
	}
	return NULL;
}
