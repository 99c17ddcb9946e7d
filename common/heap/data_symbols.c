#include "common/heap/data_symbols.h"

#include <gelf.h>
#include <libiberty/demangle.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/buffer.h"
#include "common/base/macros.h"
#include "common/base/memory.h"

struct data_symbol {
	uint64_t address, bytes;
	size_t name;
};

struct data_symbols {
	ARRAY(struct data_symbol) list;
	struct buffer names;
};

static void add_table(struct data_symbols *symbols, Elf *elf, Elf_Scn *section, size_t names_section)
{
	Elf_Data *data = elf_getdata(section, NULL);
	GElf_Sym symbol;
	for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
		if (GELF_ST_TYPE(symbol.st_info) != STT_OBJECT || !symbol.st_size || symbol.st_shndx == SHN_UNDEF)
			continue;
		const char *name = elf_strptr(elf, names_section, symbol.st_name);
		if (!name || !*name)
			continue;
		*ARRAY_APPEND(&symbols->list) =
			(struct data_symbol){ symbol.st_value, symbol.st_size, symbols->names.length };
		buffer_append(&symbols->names, name, strcspn(name, "@"));
		buffer_append(&symbols->names, "", 1);
	}
}

static int compare_addresses(const void *left, const void *right)
{
	const struct data_symbol *a = left, *b = right;
	return COMPARE(a->address, b->address) ?: COMPARE(a->bytes, b->bytes);
}

struct data_symbols *data_symbols_read(int fd)
{
	struct data_symbols *symbols = must_calloc(1, sizeof *symbols);
	Elf *elf = fd >= 0 && elf_version(EV_CURRENT) != EV_NONE ? elf_begin(fd, ELF_C_READ, NULL) : NULL;
	if (!elf)
		return symbols;
	for (Elf_Scn *section = elf_nextscn(elf, NULL); section; section = elf_nextscn(elf, section)) {
		GElf_Shdr header;
		if (gelf_getshdr(section, &header) && (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM))
			add_table(symbols, elf, section, header.sh_link);
	}
	elf_end(elf);
	ARRAY_SORT(&symbols->list, compare_addresses);
	return symbols;
}

void data_symbols_destroy(struct data_symbols *symbols)
{
	if (!symbols)
		return;
	free(symbols->list.items);
	buffer_deinit(&symbols->names);
	free(symbols);
}

const char *data_symbols_find(const struct data_symbols *symbols, uint64_t address)
{
	size_t low = ARRAY_PARTITION_POINT(&symbols->list, item->address <= address);
	const struct data_symbol *symbol = low ? &symbols->list.items[low - 1] : NULL;
	return symbol && address - symbol->address < symbol->bytes ? symbols->names.bytes + symbol->name : NULL;
}

char *demangle_data_name(const char *name)
{
	char *readable = cplus_demangle(name, DMGL_AUTO | DMGL_PARAMS | DMGL_ANSI);
	return readable ? readable : must_strdup(name);
}
