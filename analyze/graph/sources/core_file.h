/* A core file, the kernel's or gcore's, as an address space. Pages that it leaves out come from the files that were
 * mapped. */
#pragma once

#include "common/heap/address_space.h"

/* Fills an empty address space, which borrows the descriptor. Release it whether this succeeds or not. */
bool core_file_open(struct address_space *space, int fd, struct error *err);
