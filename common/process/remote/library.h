/* Loads one of our libraries into a process, also one that can see none of our files. */
#pragma once

#include "common/base/buffer.h"
#include "common/process/remote/borrow.h"

struct library {
	const char *path;       /* Borrowed. */
	const char *entry;      /* A function that it exports; borrowed. */
	uint64_t entry_address; /* In the target; 0 until it is loaded. */
	uint64_t base;
	/* The same function in other builds that the process has loaded. They cannot be unloaded, so ours joins them.
	 */
	ARRAY(uint64_t) other_entries;
	uint64_t first_other_base;
	struct buffer contents;
	bool target_sees_path;
};

/* Does all that needs no thread. Fails if the target's glibc is too old. Release the library either way. */
bool library_prepare(struct library *library, const struct target *target, const char *path, const char *entry,
		     struct error *err);
void library_deinit(struct library *library);

/* Uses the first of the other builds in place of ours, if ours is not loaded and there is one. */
void library_prefer_other_build(struct library *library);

/* Sets entry_address. A process that has this build of the library already gets no second copy. */
bool library_load(struct library *library, struct borrowed *borrowed, struct error *err);

/* The address of a function of the loaded library, or 0. */
uint64_t library_function(const struct library *library, const struct target *target, const char *name);

/* Makes a file with no name in the target, and guards its descriptor. */
bool remote_create_file(struct borrowed *borrowed, const char *label, size_t max_bytes, int *fd, struct error *err);
