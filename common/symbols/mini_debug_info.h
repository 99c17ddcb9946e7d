/* MiniDebugInfo: the symbols of a stripped module's private functions, which Fedora and its kin keep in the section
 * .gnu_debugdata, as an ELF file compressed with xz. */
#pragma once

#include "common/symbols/elf_file.h"

/* The embedded file, for the caller to close. NULL if the section is absent, damaged or too large. */
struct elf_file *mini_debug_info_open(const struct elf_file *module);
