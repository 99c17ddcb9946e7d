#include "common/symbols/section.h"

#include <libdeflate.h>
#include <limits.h>
#include <sys/mman.h>

#include "common/base/macros.h"
#include "common/base/memory.h"
#include "common/base/newer_linux.h"

enum {
	STEP_BYTES = 16 << 10,
	/* Faulting pages in at once is cheaper, but the size is only a claim so far. */
	PREFAULT_LIMIT_BYTES = 32 << 20,
	/* zlib can stop part of the way; libdeflate cannot, but is about three times as fast. */
	ZLIB_SHARE_DIVISOR = 8,
};

struct section section_plain(struct cursor stored)
{
	size_t size = cursor_left(&stored);
	return (struct section){ .bytes = (uint8_t *)stored.pos, .size = size, .ready = size };
}

struct section section_packed(struct cursor stored, enum section_packing packing, uint64_t size)
{
	void *room = MAP_FAILED;
	if (size <= SECTION_LIMIT_BYTES)
		room = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (room == MAP_FAILED)
		return (struct section){ .damaged = size != 0 };
	return (struct section){ .bytes = room, .size = size, .packing = packing, .packed = stored };
}

static bool inflate_whole(struct section *section)
{
	struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
	if (!inflater)
		return false;
	madvise(section->bytes, MIN(section->size, PREFAULT_LIMIT_BYTES), MADV_POPULATE_WRITE);
	enum libdeflate_result result = libdeflate_zlib_decompress(
		inflater, section->packed.pos, cursor_left(&section->packed), section->bytes, section->size, NULL);
	libdeflate_free_decompressor(inflater);
	section->ready = result == LIBDEFLATE_SUCCESS ? section->size : 0;
	return result == LIBDEFLATE_SUCCESS;
}

static bool inflate_until(struct section *section, size_t end)
{
	if (end > section->size / ZLIB_SHARE_DIVISOR || cursor_left(&section->packed) > UINT_MAX)
		return inflate_whole(section);
	if (!section->zlib) {
		section->zlib = must_calloc(1, sizeof *section->zlib);
		section->zlib->next_in = (uint8_t *)section->packed.pos;
		section->zlib->avail_in = cursor_left(&section->packed);
		if (inflateInit(section->zlib) != Z_OK)
			return false;
	}
	section->zlib->next_out = section->bytes + section->ready;
	section->zlib->avail_out = end - section->ready;
	if (inflate(section->zlib, Z_SYNC_FLUSH) != Z_OK || section->zlib->avail_out)
		return false;
	section->ready = end;
	return true;
}

static bool unzstd_until(struct section *section, size_t end)
{
	if (!section->zstd && !(section->zstd = ZSTD_createDStream()))
		return false;
	ZSTD_inBuffer in = { section->packed.pos, cursor_left(&section->packed), 0 };
	ZSTD_outBuffer out = { section->bytes, end, section->ready };
	while (out.pos < end) {
		size_t before = in.pos + out.pos;
		if (ZSTD_isError(ZSTD_decompressStream(section->zstd, &out, &in)) || in.pos + out.pos == before)
			return false;
	}
	section->packed.pos += in.pos;
	section->ready = end;
	return true;
}

bool section_load(struct section *section, uint64_t end)
{
	if (end <= section->ready)
		return true;
	if (end > section->size || section->damaged)
		return false;
	end = MIN(ALIGN_UP(end, STEP_BYTES), section->size);
	section->damaged = !(section->packing == SECTION_ZLIB ? inflate_until : unzstd_until)(section, end);
	return !section->damaged;
}

struct cursor section_from(struct section *section, uint64_t offset)
{
	if (offset >= section->size || !section_load(section, section->size))
		return cursor_over(NULL, 0);
	return cursor_over(section->bytes + offset, section->size - offset);
}

const char *section_string(struct section *section, uint64_t offset)
{
	struct cursor cur = section_from(section, offset);
	const char *text;
	return cursor_string(&cur, &text) ? text : NULL;
}

bool section_unit(struct section *section, uint64_t offset, struct cursor *body, unsigned *offset_bytes)
{
	enum { LONGEST_LENGTH_FIELD = 12 };
	if (offset >= section->size || !section_load(section, MIN(offset + LONGEST_LENGTH_FIELD, section->size)))
		return false;
	struct cursor cur = cursor_over(section->bytes + offset, section->size - offset);
	uint64_t length;
	if (!cursor_number(&cur, 4, &length))
		return false;
	*offset_bytes = length == UINT32_MAX ? 8 : 4;
	if ((length == UINT32_MAX && !cursor_number(&cur, 8, &length)) || length > cursor_left(&cur))
		return false;
	*body = cursor_over(cur.pos, length);
	return section_load(section, body->end - section->bytes);
}
