#include "collector/server/flush_pace.h"

#include "common/base/macros.h"

enum {
	/* A rise counts if it is this share of the height, and this many bytes. */
	RISE_SHARE = 32,
	SMALLEST_RISE_BYTES = 1 << 20,
	SMALLEST_HEIGHT_BYTES = 16 << 20,
	HEIGHT_HOLDS_MS = 10000,
	/* Two rises within this time make the memory count as rising, for as long again. */
	FAST_RISE_MS = 40,
};

static bool has_risen(const struct flush_pace *pace, uint64_t bytes)
{
	return bytes >= SMALLEST_HEIGHT_BYTES &&
	       bytes >= pace->height_bytes + MAX(pace->height_bytes / RISE_SHARE, SMALLEST_RISE_BYTES);
}

bool flush_pace_is_urgent(const struct flush_pace *pace, uint64_t now_ms, uint64_t bytes)
{
	return now_ms > pace->height_ms && has_risen(pace, bytes);
}

void flush_pace_note_flush(struct flush_pace *pace, uint64_t now_ms, uint64_t bytes)
{
	if (has_risen(pace, bytes) && now_ms - pace->height_ms <= FAST_RISE_MS)
		pace->rising_until_ms = now_ms + FAST_RISE_MS;
	if (bytes >= pace->height_bytes || now_ms - pace->height_ms > HEIGHT_HOLDS_MS) {
		pace->height_bytes = bytes;
		pace->height_ms = now_ms;
	}
}

bool flush_pace_is_rising(const struct flush_pace *pace, uint64_t now_ms)
{
	return now_ms < pace->rising_until_ms;
}
