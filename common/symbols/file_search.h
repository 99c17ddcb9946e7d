/* Finds the files that describe a module, and takes none that belongs to another build. docs/symbols.md lists the
 * places. Each function returns NULL if it finds nothing. */
#pragma once

#include "common/base/error.h"
#include "common/symbols/elf_file.h"
#include "common/symbols/lookup.h"

struct file_search {
	const struct symbolizer_options *options;
	const struct module_source *source;
	int roots[3]; /* The process's and the sysroot where there are such, and last our own. */
	size_t root_count;
	struct error refusal; /* Why the latest file of the right name was not taken. */
};

/* Borrows the options and the source. */
void file_search_init(struct file_search *search, const struct symbolizer_options *options,
		      const struct module_source *source);

/* The executable or library itself. */
struct elf_file *file_search_binary(struct file_search *search);

/* Its separate debug file. `binary` may be NULL. */
struct elf_file *file_search_debug(struct file_search *search, const struct elf_file *binary);

/* The file into which dwz moved what `debug` shares with others. */
struct elf_file *file_search_shared(struct file_search *search, const struct elf_file *debug);

/* Offers each candidate for a unit's .dwo file until `take` returns true, and thereby owns it. */
void file_search_split(struct file_search *search, const struct elf_file *debug, const char *folder, const char *name,
		       bool (*take)(struct elf_file *file, void *context), void *context);
