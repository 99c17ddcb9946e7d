/* Maps a 64-bit little-endian ELF file from the disk, and finds its sections and build id. */
#pragma once

#include <libelf.h>

#include "common/symbols/section.h"

struct elf_file {
	Elf *elf;
	struct cursor contents, build_id;
	char *path;  /* Absolute, within the root. */
	int root_fd; /* Borrowed. */
};

/* Borrows the descriptor for the call. Returns NULL for any other kind of file. */
struct elf_file *elf_file_open(int fd, int root_fd, const char *path);

/* Takes NULL too. */
void elf_file_close(struct elf_file *file);

bool elf_file_has_section(const struct elf_file *file, const char *name);

/* Borrows from the file, and is empty if there is no such section. Finds ".debug_x" as ".zdebug_x" too. */
struct section elf_file_section(const struct elf_file *file, const char *name);
