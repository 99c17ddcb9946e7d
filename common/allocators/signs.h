/* What shows that a module has an allocator. Every program is asked this before it starts, so it must be quick. */
#pragma once

#include "common/allocators/module_code.h"

struct allocator_signs {
	bool malloc, jemalloc, tcmalloc, mimalloc;
	char jemalloc_prefix[64];
	uint64_t operator_new; /* Its address, or 0. */
};

void allocator_signs_read(struct allocator_signs *signs, const struct elf_file *file, const struct symbols *symbols);

/* "jemalloc", "tcmalloc", "mimalloc" or NULL. */
const char *allocator_signs_name(const struct allocator_signs *signs);

/* The same for a file without symbols, from the messages that the allocator can print. */
const char *allocator_signs_in_text(const struct allocator_signs *signs, const struct elf_file *file);

/* Either of those for a program, or "a malloc of its own". */
const char *allocator_signs_in_file(int fd);

static inline bool symbol_is_function(const Elf64_Sym *symbol)
{
	unsigned type = ELF64_ST_TYPE(symbol->st_info);
	return (type == STT_FUNC || type == STT_GNU_IFUNC) && symbol->st_shndx != SHN_UNDEF;
}

/* Most functions of C++ and Rust have such a name, and no allocator's entry does. */
static inline bool name_is_mangled_member(const char *name)
{
	return name[0] == '_' && (name[1] == 'R' || (name[1] == 'Z' && name[2] != 'n' && name[2] != 'd'));
}
