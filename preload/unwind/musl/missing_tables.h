/* Makes up for the unwind tables that programs of musl lack. Only the build for musl has these functions, so each call
 * stands behind LIBC_IS_MUSL. Like cfi.h, they take no lock and read nothing outside the module's segments. */
#pragma once

#include "preload/unwind/cfi.h"

bool missing_tables_is_in_musl(uintptr_t address);

/* musl itself has no tables. This does the work of cfi_find() there by reading its code, and fails in other modules. */
bool missing_tables_infer(const struct cfi_module *module, uintptr_t pc, struct cfi_frame *frame);

/* musl-gcc links without the header that leads to the tables. Returns where their first entry is, or 0. */
uintptr_t missing_tables_find_start(const struct cfi_module *module);
