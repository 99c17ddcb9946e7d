#include "common/symbols/mini_debug_info.h"

#include <lzma.h>
#include <sys/mman.h>

#include "common/base/cleanup.h"
#include "common/base/files.h"

/* The limit holds for the unpacked file, and for the decoder's own memory. */
enum { LIMIT_BYTES = 256 << 20, BLOCK_BYTES = 32 << 10 };

static bool unpack(struct cursor packed, int fd)
{
	lzma_stream stream = { .next_in = packed.pos, .avail_in = cursor_left(&packed) };
	lzma_ret status = lzma_stream_decoder(&stream, LIMIT_BYTES, 0);
	bool written = true;
	while (status == LZMA_OK && written && stream.total_out < LIMIT_BYTES) {
		uint8_t block[BLOCK_BYTES];
		stream.next_out = block;
		stream.avail_out = sizeof block;
		status = lzma_code(&stream, LZMA_FINISH);
		written = write_all(fd, block, sizeof block - stream.avail_out);
	}
	lzma_end(&stream);
	return status == LZMA_STREAM_END && written;
}

struct elf_file *mini_debug_info_open(const struct elf_file *module)
{
	struct section section = elf_file_section(module, ".gnu_debugdata");
	AUTO_CLOSE int fd = section.size ? memfd_create("gnu_debugdata", MFD_CLOEXEC) : -1;
	return fd >= 0 && unpack(section_from(&section, 0), fd) ? elf_file_open(fd, module->root_fd, module->path)
								: NULL;
}
