#include "common/format/compressor.h"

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
