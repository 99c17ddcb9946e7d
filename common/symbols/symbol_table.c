#include "common/symbols/symbol_table.h"

#include "common/base/cleanup.h"
#include "common/base/macros.h"
#include "common/symbols/function_name.h"

/* A linker that folds equal functions can give one address thousands of names. */
enum { MOST_ALIASES = 12 };

static Elf64_Sym symbol_at(const struct symbol_table *table, size_t index)
{
	Elf64_Sym symbol;
	memcpy(&symbol, table->symbols.bytes + index * sizeof symbol, sizeof symbol);
	return symbol;
}

void symbol_table_init(struct symbol_table *table, const struct elf_file *file)
{
	bool full = elf_file_has_section(file, ".symtab");
	*table = (struct symbol_table){ .symbols = elf_file_section(file, full ? ".symtab" : ".dynsym"),
					.names = elf_file_section(file, full ? ".strtab" : ".dynstr") };
	if (!section_load(&table->symbols, table->symbols.size))
		return;
	size_t count = table->symbols.size / sizeof(Elf64_Sym);
	ARRAY_RESERVE(&table->functions.ranges, count);
	for (size_t i = 0; i < count; i++) {
		Elf64_Sym symbol = symbol_at(table, i);
		int type = ELF64_ST_TYPE(symbol.st_info);
		if ((type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_NOTYPE) && symbol.st_shndx != SHN_UNDEF)
			range_index_add(&table->functions, symbol.st_value, symbol.st_value + symbol.st_size, i);
	}
}

/* Lower for the alias that a caller would have written: strdup, not __strdup or __GI___strdup. */
static uint64_t obscurity(const char *name, const Elf64_Sym *symbol)
{
	size_t length = strcspn(name, "@");
	uint64_t local = ELF64_ST_BIND(symbol->st_info) == STB_LOCAL;
	uint64_t old_version = name[length] && name[length + 1] != '@';
	return local << 50 | MIN(strspn(name, "_"), 3) << 48 | old_version << 47 | length;
}

const char *symbol_table_find(struct symbol_table *table, uint64_t address)
{
	const char *best = NULL;
	uint64_t best_size = 0, best_obscurity = 0;
	struct range_search search = range_index_search(&table->functions, address);
	for (const struct indexed_range *range; (range = range_search_next(&search));) {
		Elf64_Sym symbol = symbol_at(table, range->value);
		const char *name = section_string(&table->names, symbol.st_name);
		if (!name || !*name || (best && symbol.st_size > best_size))
			continue;
		uint64_t rank = obscurity(name, &symbol);
		if (best && symbol.st_size == best_size &&
		    (rank > best_obscurity || (rank == best_obscurity && strcmp(name, best) > 0)))
			continue;
		best = name;
		best_size = symbol.st_size;
		best_obscurity = rank;
	}
	return best;
}

static bool is_listed(const struct buffer *list, const char *name)
{
	size_t length = strlen(name);
	for (size_t at = 0; at < list->length; at += strcspn(list->bytes + at, "\n") + 1)
		if (list->length - at > length && memcmp(list->bytes + at, name, length) == 0 &&
		    list->bytes[at + length] == '\n')
			return true;
	return false;
}

void symbol_table_list_aliases(struct symbol_table *table, uint64_t address, const char *except, struct buffer *list)
{
	struct range_search search = range_index_search(&table->functions, address);
	const struct indexed_range *range;
	for (int count = 0; count < MOST_ALIASES && (range = range_search_next(&search)); count++) {
		const char *name = section_string(&table->names, symbol_at(table, range->value).st_name);
		AUTO_FREE char *shown = function_name_for_display(name ?: "");
		if (*shown && strcmp(shown, except) != 0 && !is_listed(list, shown))
			buffer_printf(list, "%s\n", shown);
	}
}
