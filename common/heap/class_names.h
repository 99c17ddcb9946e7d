/* Names the class of a C++ object from the vtable that its first word points to. */
#pragma once

#include "common/heap/address_space.h"

/* NULL if the word is no pointer to a vtable. The caller frees the name. */
char *class_name_from_vtable(struct address_space *space, uint64_t first_word);
