/* What a look-up of an address is given, and what it answers. The symbolizer and its workers both use these. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/origin.h"

enum { BUILD_ID_MAX_BYTES = 64 };

/* Each may be NULL. The lists are separated by colons. */
struct symbolizer_options {
	const char *sysroot, *debug_paths, *extra_paths;
};

/* Stands for the program's path where the process's memory map could not be read. */
#define UNKNOWN_PROGRAM_PATH "[program]"

struct module_source {
	const char *path; /* As the process sees it. */
	const uint8_t *build_id;
	size_t build_id_bytes;
	int file_fd; /* The file that was loaded, or -1 to search by path and build id. */
	int root_fd; /* The process's root folder where it is not ours, or -1. */
};

struct source_frame {
	const char *function, *file; /* NULL where unknown. */
	uint32_t line;
	enum author author;
};

/* The innermost inlined frame first. There are none where no symbol covers the address. */
struct source_frames {
	const struct source_frame *items;
	size_t count;
	const char *aliases; /* Other names of the outermost function, each ending in a newline; or NULL. */
};
