/* The variables and vtables of an ELF file, by address. */
#pragma once

#include <stdint.h>

struct data_symbols;

/* Borrows the descriptor for the call. Without a usable file, -1 included, there are no symbols. */
struct data_symbols *data_symbols_read(int fd);
void data_symbols_destroy(struct data_symbols *symbols);

/* The mangled name, or NULL. The address is that in the file. */
const char *data_symbols_find(const struct data_symbols *symbols, uint64_t address);

/* The readable form of a C++ or Rust name, or a copy of any other. The caller frees it. */
char *demangle_data_name(const char *name);
