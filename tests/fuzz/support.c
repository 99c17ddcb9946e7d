#include "tests/fuzz/support.h"

#include <stdarg.h>
#include <sys/mman.h>
#include <zstd.h>

#include "common/base/cleanup.h"
#include "common/base/macros.h"
#include "common/format/checksum.h"
#include "common/format/file_format.h"
#include "common/format/replay_format.h"

enum { PACKED_LIMIT_BYTES = 4 << 20 };

static const char part_mark[] = "\xfe\xfd";

static struct cursor take_part(struct cursor *input)
{
	const uint8_t *mark = memmem(input->pos, cursor_left(input), part_mark, strlen(part_mark));
	struct cursor part = { input->pos, mark ? mark : input->end };
	input->pos = part.end;
	return part;
}

static void append_compressed(struct buffer *file, struct cursor part)
{
	static ZSTD_CCtx *zstd;
	if (!zstd)
		zstd = ZSTD_createCCtx();
	size_t room = ZSTD_compressBound(cursor_left(&part));
	file->length += ZSTD_compressCCtx(zstd, buffer_reserve(file, room), room, part.pos, cursor_left(&part), -1);
}

static void append_skippable(struct buffer *file, uint32_t magic, struct cursor head, struct cursor part)
{
	AUTO(buffer_deinit) struct buffer payload = { 0 };
	buffer_append(&payload, head.pos, cursor_left(&head));
	append_compressed(&payload, part);
	buffer_append(file, (uint32_t[]){ magic, payload.length }, 2 * sizeof(uint32_t));
	buffer_append(file, payload.bytes, payload.length);
}

/* The head has the length of the next part's frame, and then its checksum if there is room. */
static void append_before_frame(struct buffer *file, uint32_t magic, size_t head_bytes, struct cursor part,
				struct cursor input)
{
	AUTO(buffer_deinit) struct buffer frame = { 0 };
	struct checksum checksum;
	checksum_init(&checksum);
	if (cursor_skip(&input, part_mark) && cursor_skip(&input, "T")) {
		append_compressed(&frame, take_part(&input));
		checksum_add(&checksum, (const uint8_t *)frame.bytes, frame.length);
	}
	uint32_t head[] = { frame.length, checksum_value(&checksum) };
	append_skippable(file, magic, cursor_over(head, head_bytes), part);
}

void fuzz_pack(struct cursor input, struct buffer *file)
{
	char letter = 'R';
	do {
		uint16_t zeros;
		if (letter == 'Z' && cursor_copy(&input, sizeof zeros, &zeros)) {
			memset(buffer_reserve(file, zeros + 1), 0, zeros);
			file->length += zeros;
		}
		struct cursor part = take_part(&input);
		if (letter == 'T')
			append_compressed(file, part);
		else if (letter == 'I')
			append_before_frame(file, FILE_INDEX_MAGIC, sizeof(uint32_t), part, input);
		else if (letter == 'D')
			append_before_frame(file, FILE_PACKED_MAGIC, 2 * sizeof(uint32_t), part, input);
		else if (letter == 'P')
			append_skippable(file, FILE_REPLAY_MAGIC, cursor_over(&(uint8_t){ REPLAY_FORMAT_VERSION }, 1),
					 part);
		else
			buffer_append(file, part.pos, cursor_left(&part));
	} while (file->length < PACKED_LIMIT_BYTES && cursor_skip(&input, part_mark) &&
		 cursor_copy(&input, 1, &letter));
}

struct fuzz_file fuzz_file_of(unsigned number, const void *bytes, size_t length)
{
	static struct fuzz_file files[FUZZ_FILE_COUNT];
	struct fuzz_file *file = &files[number];
	if (!*file->path) {
		file->fd = memfd_create("fuzz", 0);
		snprintf(file->path, sizeof file->path, "/proc/self/fd/%d", file->fd);
	}
	if (ftruncate(file->fd, 0) != 0 || lseek(file->fd, 0, SEEK_SET) != 0 ||
	    pwrite(file->fd, length ? bytes : "", length, 0) != (ssize_t)length)
		fuzz_fail("cannot write a file in memory");
	return *file;
}

struct fuzz_file fuzz_packed_file_of(unsigned number, struct cursor input)
{
	AUTO(buffer_deinit) struct buffer file = { 0 };
	fuzz_pack(input, &file);
	return fuzz_file_of(number, file.bytes, file.length);
}

void fuzz_words_init(struct fuzz_words *words, const char *format, ...)
{
	*words = (struct fuzz_words){ 0 };
	va_list args;
	va_start(args, format);
	vsnprintf(words->text, sizeof words->text, format, args);
	va_end(args);
	for (char *rest = words->text; rest && (size_t)words->count + 1 < ARRAY_LENGTH(words->items);)
		words->items[words->count++] = strsep(&rest, " ");
}

void fuzz_fail(const char *what)
{
	fprintf(stderr, "fuzz target: %s\n", what);
	abort();
}
