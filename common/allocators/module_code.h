/* The machine code of a module, as its file has it. Addresses are those in the file. */
#pragma once

#include <elf.h>

#include "common/process/ranges.h"
#include "common/symbols/elf_file.h"

/* The bytes from an address to the end of its segment. Empty unless that segment has all of `flags`. */
struct cursor module_bytes_from(const struct elf_file *file, uint64_t address, unsigned flags);

/* The first segment of a type, or NULL. */
const Elf64_Phdr *module_segment(const struct elf_file *file, uint32_t type);

/* The start of the segment that holds an address, or the address itself. */
uint64_t module_segment_start(const struct elf_file *file, uint64_t address);

/* The end of the module's last segment. */
uint64_t module_end(const struct elf_file *file);

/* The last function that starts at or before this address, according to the unwind tables. Zeroes if there is none. */
struct range module_function_before(const struct elf_file *file, uint64_t address);

static inline bool module_starts_function(const struct elf_file *file, uint64_t address)
{
	return address && module_function_before(file, address).start == address;
}

/* If a section of code ends at this address: where the next begins. Otherwise the address itself. */
uint64_t module_end_of_gap(const struct elf_file *file, uint64_t address);

/* The name of the symbol whose address the loader stores in this slot, or NULL. */
const char *module_import_at(const struct elf_file *file, uint64_t slot);

struct symbols {
	const Elf64_Sym *items;
	size_t count;
	struct cursor names; /* It ends with a NUL. */
};

/* Borrows from the file. Empty if it has no such table. */
struct symbols module_symbols(const struct elf_file *file, bool dynamic);

static inline const char *symbols_name(const struct symbols *symbols, const Elf64_Sym *symbol)
{
	return symbol->st_name < cursor_left(&symbols->names) ? (const char *)symbols->names.pos + symbol->st_name : "";
}
