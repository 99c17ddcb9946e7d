#include "common/format/compressor.h"

#include "common/base/error.h"
#include "common/base/memory.h"

ZSTD_CCtx *compressor_create(int level)
{
	ZSTD_CCtx *compressor = ZSTD_createCCtx();
	if (!compressor)
		out_of_memory();
	ZSTD_CCtx_setParameter(compressor, ZSTD_c_compressionLevel, level);
	ZSTD_CCtx_setParameter(compressor, ZSTD_c_checksumFlag, 1);
	return compressor;
}

void compressor_feed(ZSTD_CCtx *compressor, const void *bytes, size_t length, bool ends_frame, struct buffer *out)
{
	ZSTD_inBuffer input = { bytes, length, 0 };
	for (;;) {
		size_t room = ZSTD_CStreamOutSize();
		ZSTD_outBuffer output = { buffer_reserve(out, room), room, 0 };
		size_t unwritten =
			ZSTD_compressStream2(compressor, &output, &input, ends_frame ? ZSTD_e_end : ZSTD_e_continue);
		/* With valid settings and room to write, only an allocation can fail. */
		if (ZSTD_isError(unwritten))
			out_of_memory();
		out->length += output.pos;
		if (ends_frame ? unwritten == 0 : input.pos == input.size)
			return;
	}
}

void decompressor_deinit(struct decompressor *decompressor)
{
	ZSTD_freeDCtx(decompressor->zstd);
}

void decompressor_start(struct decompressor *decompressor, struct cursor frame)
{
	if (!decompressor->zstd && !(decompressor->zstd = ZSTD_createDCtx()))
		out_of_memory();
	ZSTD_DCtx_reset(decompressor->zstd, ZSTD_reset_session_only);
	decompressor->input = (ZSTD_inBuffer){ frame.pos, cursor_left(&frame), 0 };
	decompressor->inside_frame = true;
}

bool decompressor_read_whole(struct decompressor *decompressor, struct cursor frame, size_t limit_bytes,
			     struct buffer *out)
{
	uint64_t length = ZSTD_getFrameContentSize(frame.pos, cursor_left(&frame));
	out->length = 0;
	if (length >= limit_bytes ||
	    ZSTD_findFrameCompressedSize(frame.pos, cursor_left(&frame)) != cursor_left(&frame))
		return false;
	decompressor_start(decompressor, frame);
	char *room = buffer_reserve(out, length);
	if (ZSTD_decompressDCtx(decompressor->zstd, room, length, frame.pos, cursor_left(&frame)) != length)
		return false;
	out->length = length;
	return true;
}

bool decompressor_read(struct decompressor *decompressor, ZSTD_outBuffer *out, struct error *err)
{
	size_t before = out->pos, status = ZSTD_decompressStream(decompressor->zstd, out, &decompressor->input);
	if (ZSTD_isError(status))
		return fail(err, "damaged zstd data (%s)", ZSTD_getErrorName(status));
	bool all_read = decompressor->input.pos == decompressor->input.size;
	decompressor->inside_frame = status != 0;
	if (decompressor->inside_frame ? all_read && out->pos == before : !all_read)
		return fail(err, "damaged: a frame is not as long as its chunk says");
	return true;
}
