/* The functions of an ELF symbol table. Empty when zeroed. */
#pragma once

#include "common/base/buffer.h"
#include "common/symbols/elf_file.h"
#include "common/symbols/range_index.h"

struct symbol_table {
	struct section symbols, names;
	struct range_index functions;
};

/* Reads the file's full table, or else its dynamic one. Borrows from the file. */
void symbol_table_init(struct symbol_table *table, const struct elf_file *file);

/* The most public name of the smallest function that holds the address, or NULL. */
const char *symbol_table_find(struct symbol_table *table, uint64_t address);

/* Appends the first few names of the functions that hold the address, but for `except`, each with a newline. */
void symbol_table_list_aliases(struct symbol_table *table, uint64_t address, const char *except, struct buffer *list);
