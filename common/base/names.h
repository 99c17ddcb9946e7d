/* Takes apart the demangled names of C++ and Rust functions. */
#pragma once

#include <stdbool.h>

/* Drops template and function arguments: "f<int>(char)" becomes "f<>()". The caller frees it. */
char *shorten_function(const char *name);

/* The same, and without a return type. The caller frees it. */
char *name_for_screen(const char *name);

/* The same, and only its last two parts: "Map<>::find()". The caller frees it. */
char *name_without_scopes(const char *name);

/* A template function begins with its return type, which may be std::string for any function. Borrows from the name. */
const char *name_without_return_type(const char *name);

/* The last part of a qualified name, or NULL. Scopes within template arguments and parameters do not count. */
const char *name_of_member(const char *name);

/* Whether it is a function that compilers write member by member: a copy or move constructor or assignment of C++, or
 * Rust's clone() or default(). A programmer may have written it all the same. */
bool name_is_memberwise(const char *name);
