#include "common/format/chunk_writer.h"

#include <endian.h>
#include <string.h>

#include "common/format/file_format.h"
#include "common/format/replay_format.h"

void chunk_write_replay(struct buffer *out, const struct buffer *calls)
{
	uint8_t version = REPLAY_FORMAT_VERSION;
	uint32_t head[] = { htole32(FILE_REPLAY_MAGIC), htole32(sizeof version + calls->length) };
	buffer_append(out, head, sizeof head);
	buffer_append(out, &version, sizeof version);
	buffer_append(out, calls->bytes, calls->length);
}

void chunk_write_index(struct buffer *out, ZSTD_CCtx *compressor, const struct buffer *index_text, size_t events_length)
{
	uint32_t head[] = { htole32(FILE_INDEX_MAGIC), 0, htole32(events_length) };
	size_t start = out->length;
	buffer_append(out, head, sizeof head);
	compressor_feed(compressor, index_text->bytes, index_text->length, true, out);
	head[1] = htole32(out->length - start - SKIPPABLE_HEADER_BYTES);
	memcpy(out->bytes + start, head, sizeof head);
}
