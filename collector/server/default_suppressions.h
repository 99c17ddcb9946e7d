/* Finds the suppressions of a program that defines __lsan_default_suppressions but does not export it.
 *
 * The library calls the function where the loader knows it. Only the program's file can say where an unexported one is,
 * so its text is read from there, and nothing runs in the process. */
#pragma once

#include "collector/accounting/ledger.h"

/* Adds the suppressions to the ledger's chunk, or a note if they cannot be read. Borrows the descriptor, which may be
 * -1. Thread-safe. */
void default_suppressions_record(struct ledger *ledger, int program_fd);
