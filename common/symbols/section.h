/* The contents of an ELF section, decompressed no further than they are read. Empty when zeroed. */
#pragma once

#include <zlib.h>
#include <zstd.h>

#include "common/base/cursor.h"

#define SECTION_LIMIT_BYTES (UINT64_C(16) << 30)

enum section_packing { SECTION_PLAIN, SECTION_ZLIB, SECTION_ZSTD };

struct section {
	uint8_t *bytes; /* Never moves. Only the first `ready` of them are there yet. */
	size_t size, ready;
	bool damaged;

	enum section_packing packing;
	struct cursor packed;
	z_stream *zlib;
	ZSTD_DStream *zstd;
};

/* Both borrow the stored bytes. */
struct section section_plain(struct cursor stored);
struct section section_packed(struct cursor stored, enum section_packing packing, uint64_t size);

/* Makes the first `end` bytes ready. Fails if there are fewer, or they are damaged. */
bool section_load(struct section *section, uint64_t end);

/* All from `offset` on, or nothing if that cannot be had. */
struct cursor section_from(struct section *section, uint64_t offset);

/* The NUL-terminated string at `offset`, or NULL. */
const char *section_string(struct section *section, uint64_t offset);

/* Loads the DWARF unit at `offset` and gives what follows its length field. `offset_bytes` becomes 4 or 8. */
bool section_unit(struct section *section, uint64_t offset, struct cursor *body, unsigned *offset_bytes);

/* A little-endian number of at most 8 bytes. */
static inline bool cursor_number(struct cursor *cur, size_t bytes, uint64_t *out)
{
	*out = 0;
	return cursor_copy(cur, bytes, out);
}

/* A NUL-terminated string, borrowed from the input. */
static inline bool cursor_string(struct cursor *cur, const char **out)
{
	const uint8_t *nul = cursor_left(cur) ? memchr(cur->pos, 0, cursor_left(cur)) : NULL;
	if (!nul)
		return false;
	*out = (const char *)cur->pos;
	cur->pos = nul + 1;
	return true;
}
