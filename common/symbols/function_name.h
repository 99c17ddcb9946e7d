/* Turns the names that linkers use for functions into the names that people wrote. */
#pragma once

#include <stdbool.h>

bool function_name_is_mangled(const char *name);

/* Demangled, and without symbol version, clone suffix or Rust's hash. The caller frees it. */
char *function_name_for_display(const char *name);

/* The same for a name in a recording of KDE heaptrack, which demangles only C++ and keeps clone suffixes. */
char *function_name_from_kde(const char *name);
