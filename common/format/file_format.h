/* The constants of the recording format, which docs/file-format.md describes. The preload library includes this too. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "common/base/origin.h"

enum {
	FILE_FORMAT_VERSION = 2,
	/* A file that is not a part needs nothing of version 2, and says version 1 so that older releases read it. */
	FILE_FORMAT_VERSION_WITHOUT_PARTS = 1,
	KDE_FORMAT_VERSION = 3,
	KDE_TOOL_VERSION = 0x10400,
	/* A sampled allocation stands for WEIGHT / FILE_WEIGHT_UNIT calls. */
	FILE_WEIGHT_UNIT = 1024,
	/* Writers cut longer strings. */
	FILE_STRING_LIMIT_BYTES = 1 << 20,
	FILE_BUILD_ID_LIMIT_BYTES = 64,
	/* A zstd skippable frame starts with its magic number and the length of its payload. */
	SKIPPABLE_HEADER_BYTES = 8,
};

/* A run's id is below this, so that JSON holds it exactly. */
#define RUN_ID_LIMIT (UINT64_C(1) << 48)

/* A flag of the record that starts a leak search. */
enum { SCAN_HAS_RESIDENT_BYTES = 1 };

/* The function of the allocator that a program called. */
enum allocator_entry {
	ENTRY_UNKNOWN,
	ENTRY_MALLOC,
	ENTRY_CALLOC,
	ENTRY_ALIGNED,
	ENTRY_NEW,
	ENTRY_REALLOC,
	ENTRY_COUNT
};

/* One frame of an address record. The function and the file are string ids. */
struct source_location {
	uint32_t function, file, line;
	enum author author;
};

/* Magic numbers of zstd skippable frames. */
#define FILE_INDEX_MAGIC UINT32_C(0x184d2a5a)
#define FILE_REPLAY_MAGIC UINT32_C(0x184d2a5b)
#define FILE_PACKED_MAGIC UINT32_C(0x184d2a5c)

/* Module names of frames that are not machine code. */
#define FILE_MODULE_RUBY "[ruby]"
#define FILE_MODULE_PYTHON "[python]"
#define FILE_MODULE_PROFILER "[heaptrack]"
#define FILE_FUNCTION_CUT "[stack cut]"

/* Module names of generated code that has a name. The last is for a runtime's own stubs and interpreter. */
#define FILE_MODULE_JAVASCRIPT "[javascript]"
#define FILE_MODULE_JAVA "[java]"
#define FILE_MODULE_GENERATED "[generated]"
#define FILE_MODULE_RUNTIME "[runtime]"

static inline bool file_module_is_generated(const char *module)
{
	return *module == '[' &&
	       (strcmp(module, FILE_MODULE_JAVASCRIPT) == 0 || strcmp(module, FILE_MODULE_JAVA) == 0 ||
		strcmp(module, FILE_MODULE_GENERATED) == 0 || strcmp(module, FILE_MODULE_RUNTIME) == 0);
}
