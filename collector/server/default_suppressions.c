#include "collector/server/default_suppressions.h"

#include <gelf.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/process/platform/platform.h"

#define FUNCTION "__lsan_default_suppressions"

enum { TEXT_LIMIT_BYTES = 1 << 20, KNOWN_PROGRAMS = 256 };

static Elf_Scn *find_section(Elf *elf, Elf_Scn *after, uint32_t type, GElf_Shdr *header)
{
	Elf_Scn *section = after;
	while ((section = elf_nextscn(elf, section)) && !(gelf_getshdr(section, header) && header->sh_type == type))
		;
	return section;
}

static uint64_t find_function(Elf *elf, uint32_t table_type)
{
	GElf_Shdr header;
	Elf_Scn *table = find_section(elf, NULL, table_type, &header);
	Elf_Data *names = table ? elf_rawdata(elf_getscn(elf, header.sh_link), NULL) : NULL;
	if (!names || !names->d_buf || !memmem(names->d_buf, names->d_size, FUNCTION, sizeof FUNCTION))
		return 0;
	Elf_Data *symbols = elf_getdata(table, NULL);
	GElf_Sym symbol;
	for (int i = 0; symbols && gelf_getsym(symbols, i, &symbol); i++) {
		const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);
		if (name && strcmp(name, FUNCTION) == 0 && symbol.st_shndx != SHN_UNDEF)
			return symbol.st_value;
	}
	return 0;
}

/* The bytes from that address to the end of its section; none if the file does not have them. */
static struct cursor contents_at(Elf *elf, uint64_t address)
{
	GElf_Shdr header;
	for (Elf_Scn *section = NULL; (section = find_section(elf, section, SHT_PROGBITS, &header));) {
		uint64_t offset = address - header.sh_addr;
		Elf_Data *data =
			(header.sh_flags & SHF_ALLOC) && offset < header.sh_size ? elf_rawdata(section, NULL) : NULL;
		if (data && data->d_buf && offset < data->d_size)
			return cursor_over((const char *)data->d_buf + offset, data->d_size - offset);
	}
	return cursor_over("", 0);
}

/* Some linkers leave the value of a pointer only in its relocation. */
static uint64_t pointer_at(Elf *elf, uint64_t address)
{
	GElf_Shdr header;
	GElf_Rela relocation;
	for (Elf_Scn *section = NULL; (section = find_section(elf, section, SHT_RELA, &header));) {
		Elf_Data *data = header.sh_flags & SHF_ALLOC ? elf_getdata(section, NULL) : NULL;
		for (int i = 0; data && gelf_getrela(data, i, &relocation); i++)
			if (relocation.r_offset == address)
				return GELF_R_SYM(relocation.r_info) ? 0 : relocation.r_addend;
	}
	struct cursor contents = contents_at(elf, address);
	uint64_t pointer;
	return cursor_copy(&contents, sizeof pointer, &pointer) ? pointer : 0;
}

static bool record_text_of(struct ledger *ledger, Elf *elf, uint64_t function)
{
	struct returned_constant returned;
	if (!code_returns_constant(contents_at(elf, function), function, &returned))
		return false;
	struct cursor contents =
		contents_at(elf, returned.is_loaded ? pointer_at(elf, returned.value) : returned.value);
	const char *text = (const char *)contents.pos;
	if (!memchr(text, '\0', MIN(cursor_left(&contents), TEXT_LIMIT_BYTES)))
		return false;
	while (*text) {
		size_t length = strcspn(text, "\n");
		if (length)
			ledger_add_remark(ledger, TAG_SUPPRESSION, text, length);
		text += length + (text[length] != '\0');
	}
	return true;
}

/* Returns whether the program has such a function. */
static bool record_from_file(struct ledger *ledger, int program_fd)
{
	Elf *elf = elf_version(EV_CURRENT) != EV_NONE ? elf_begin(program_fd, ELF_C_READ_MMAP, NULL) : NULL;
	uint64_t function = elf ? find_function(elf, SHT_SYMTAB) : 0;
	if (function && !find_function(elf, SHT_DYNSYM) && !record_text_of(ledger, elf, function))
		ledger_say(ledger, TAG_MISSING,
			   "the program's " FUNCTION " does more than return a constant, so its suppressions "
			   "are not applied; link with -rdynamic");
	elf_end(elf);
	return function != 0;
}

/* A server's workers all run one file, whose names may be many megabytes to search. */
void default_suppressions_record(struct ledger *ledger, int program_fd)
{
	static _Atomic uint64_t programs_without[KNOWN_PROGRAMS];
	struct stat status;
	if (program_fd < 0 || fstat(program_fd, &status) != 0)
		return;
	uint64_t changed_ns = status.st_ctim.tv_sec * UINT64_C(1000000000) + status.st_ctim.tv_nsec;
	uint64_t identity = status.st_ino * 0x9e3779b97f4a7c15 ^ changed_ns;
	_Atomic uint64_t *known = &programs_without[status.st_ino % KNOWN_PROGRAMS];
	if (*known != identity && !record_from_file(ledger, program_fd))
		*known = identity;
}
