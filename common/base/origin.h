/* Tells the user's own code from the code of others, by a frame's function, source file and module. */
#pragma once

#include <stdbool.h>

/* The higher, the more likely that the user would edit it. A stack's own line is its innermost frame of the highest
 * origin that it has, so code that only seems to be vendored still counts where nothing better calls it. */
enum __attribute__((packed)) origin {
	ORIGIN_FOREIGN,      /* The system's, a package's, or the compiler's. Never an own line. */
	ORIGIN_VENDORED,     /* A library or an allocation helper that seems to be kept in the user's tree. */
	ORIGIN_OWN_FUNCTION, /* The user's, but without debug data. */
	ORIGIN_OWN_LINE,
};

/* `program` is the path or name of the recorded program. An installed library is foreign unless it belongs to that. */
enum origin origin_of_module(const char *module, const char *program);

/* Each of these two can only lower what the module says. */
enum origin origin_of_source(const char *file);
enum origin origin_of_function(const char *function);

/* Of a Ruby or Python file: foreign in a gem, a package or the standard library. */
enum origin origin_of_script(const char *file);

/* Of generated code, which counts as an own line even where its runtime gives no lines. */
enum origin origin_of_java_method(const char *method);
enum origin origin_of_generated_code(const char *function, const char *file);

/* Whether the module lies where packages or `make install` put files. */
bool module_is_installed(const char *module);
bool module_is_shared_library(const char *module);
bool module_is_node(const char *module);

/* Whether one of the folders in the path has exactly this name. */
bool path_has_folder(const char *path, const char *name);

/* Who wrote a function, as far as its debug data tells. Recordings hold these numbers. */
enum __attribute__((packed)) author {
	AUTHOR_UNKNOWN,
	AUTHOR_COMPILER, /* An implicit or defaulted constructor, destructor or assignment. */
	AUTHOR_PERSON,   /* Said only where the name would suggest the compiler. */
	AUTHOR_COUNT
};
