#include "analyze/interpret/interpret.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/macros.h"
#include "common/base/memory.h"
#include "common/format/chunk_reader.h"
#include "common/format/compressor.h"
#include "common/format/file_format.h"
#include "common/format/lines.h"

enum { TEXT_BATCH_BYTES = 128 << 10 };

struct rewriter {
	struct renamer *renamer;
	int out_fd;
	ZSTD_CCtx *zstd;
	struct buffer text, packed;
	bool in_frame;
	/* The file may grow, so the second pass takes only as many lines and stored pieces as the first did. */
	bool second_pass;
	uint64_t steps, steps_surveyed;
};

static void rewriter_deinit(struct rewriter *rewriter)
{
	renamer_destroy(rewriter->renamer);
	ZSTD_freeCCtx(rewriter->zstd);
	buffer_deinit(&rewriter->text);
	buffer_deinit(&rewriter->packed);
}

static bool write_output(const struct rewriter *rewriter, const void *bytes, size_t length, struct error *err)
{
	return write_all(rewriter->out_fd, bytes, length) || fail_errno(err, "cannot write the result");
}

static bool compress_text(struct rewriter *rewriter, bool ends_frame, struct error *err)
{
	if (!rewriter->in_frame)
		return true;
	rewriter->packed.length = 0;
	compressor_feed(rewriter->zstd, rewriter->text.bytes, rewriter->text.length, ends_frame, &rewriter->packed);
	rewriter->text.length = 0;
	rewriter->in_frame = !ends_frame;
	return write_output(rewriter, rewriter->packed.bytes, rewriter->packed.length, err);
}

static bool has_steps_left(const struct rewriter *rewriter)
{
	return !rewriter->second_pass || rewriter->steps < rewriter->steps_surveyed;
}

static bool take_record(struct rewriter *rewriter, struct cursor line, struct error *err)
{
	struct record record;
	record_parse(line, &record);
	rewriter->steps++;
	if (!rewriter->second_pass)
		return renamer_survey(rewriter->renamer, &record, err);
	rewriter->in_frame = true;
	return renamer_rewrite(rewriter->renamer, &record, &rewriter->text, err) &&
	       (rewriter->text.length < TEXT_BATCH_BYTES || compress_text(rewriter, false, err));
}

static bool take_text(struct rewriter *rewriter, struct lines *lines, const struct piece *piece, struct error *err)
{
	lines_feed(lines, piece->bytes, piece->length);
	for (struct cursor run; lines_next(lines, &run, err);) {
		if (!cursor_left(&run))
			return true;
		while (cursor_left(&run) && has_steps_left(rewriter))
			if (!take_record(rewriter, take_line(&run), err))
				return false;
	}
	return false;
}

/* Indexes, events and replay frames hold no names, and are copied as they are stored. */
static bool copy_stored(struct rewriter *rewriter, struct chunk_reader *reader, uint64_t start, uint64_t end,
			struct error *err)
{
	const char *bytes;
	rewriter->steps++;
	return !rewriter->second_pass ||
	       (compress_text(rewriter, true, err) && chunk_reader_fetch(reader, start, end - start, &bytes, err) &&
		write_output(rewriter, bytes, end - start, err));
}

static bool take_pieces(struct rewriter *rewriter, struct chunk_reader *reader, struct error *err)
{
	AUTO(lines_deinit) struct lines lines = { 0 };
	for (struct piece piece; has_steps_left(rewriter);) {
		if (!chunk_reader_next(reader, &piece, err))
			return false;
		if (piece.type == PIECE_NONE)
			break;
		/* Packed definitions hold the old ids of thread names. */
		if (piece.type == PIECE_SKIPPABLE && piece.magic == FILE_PACKED_MAGIC)
			continue;
		if (!(piece.type == PIECE_TEXT
			      ? take_text(rewriter, &lines, &piece, err)
			      : copy_stored(rewriter, reader, piece.offset, chunk_reader_offset(reader), err)))
			return false;
	}
	return true;
}

static void destroy_reader(struct chunk_reader **reader)
{
	chunk_reader_destroy(*reader);
}

bool interpret_file(int in_fd, int out_fd, struct symbolizer *symbolizer, struct interpret_summary *summary,
		    struct error *err)
{
	enum { HEAD_RECORDS = 2 };
	uint32_t magic;
	if (pread(in_fd, &magic, sizeof magic, 0) == sizeof magic && le32toh(magic) != ZSTD_MAGICNUMBER)
		return fail(err, NOT_OUR_RECORDING);
	AUTO(rewriter_deinit)
	struct rewriter rewriter = { .renamer = renamer_create(symbolizer, summary), .out_fd = out_fd };
	rewriter.zstd = compressor_create(COMPRESSOR_TEXT_LEVEL);
	AUTO(destroy_reader) struct chunk_reader *first = chunk_reader_create(dup(in_fd));
	AUTO(destroy_reader) struct chunk_reader *second = chunk_reader_create(dup(in_fd));
	uint64_t size = chunk_reader_size(first);
	if (!take_pieces(&rewriter, first, err))
		return false;
	if (rewriter.steps < HEAD_RECORDS)
		return fail(err, "it is empty, or cut before its first chunk");
	rewriter.steps_surveyed = rewriter.steps;
	rewriter.steps = 0;
	rewriter.second_pass = true;
	if (!take_pieces(&rewriter, second, err))
		return false;
	renamer_summarize(rewriter.renamer);
	/* A last chunk that is cut short stays as it is. */
	return copy_stored(&rewriter, second, MIN(chunk_reader_offset(first), size), size, err);
}

struct input {
	struct stat status;
	bool being_written;
};

static bool check_input(struct input *input, int fd, struct error *err)
{
	if (fd < 0 || fstat(fd, &input->status) != 0)
		return fail_errno(err, "cannot open it");
	if (!S_ISREG(input->status.st_mode))
		return fail(err, "it is not a regular file");
	if (!input->status.st_size)
		return fail(err, "it is empty");
	/* The kernel refuses a read lease on a file that is open for writing. */
	if (fcntl(fd, F_SETLEASE, F_RDLCK) == 0)
		fcntl(fd, F_SETLEASE, F_UNLCK);
	else
		input->being_written = errno == EAGAIN;
	return true;
}

static bool check_output(const struct input *input, const char *path, struct error *err)
{
	struct stat status;
	if (stat(path, &status) != 0)
		return make_parent_folders(path) || fail_errno(err, "cannot make the folder of %s", path);
	if (!S_ISREG(status.st_mode))
		return fail(err, "%s is not a regular file", path);
	if (input->being_written && stat_is_same_file(&status, &input->status))
		return fail(err, "it is still being recorded: name another file with -o");
	return true;
}

static bool publish(int fd, const char *temporary, const char *path, const struct stat *original, struct error *err)
{
	/* Where the group cannot be kept, what it was allowed must not pass to another. */
	bool same_group = fchown(fd, geteuid() == 0 ? original->st_uid : geteuid(), original->st_gid) == 0;
	fchmod(fd, original->st_mode & (same_group ? 0666 : 0606));
	return (fsync(fd) == 0 && rename(temporary, path) == 0) || fail_errno(err, "cannot write %s", path);
}

static bool interpret(const char *in_path, const char *out_path, const struct symbolizer_options *options,
		      struct interpret_summary *summary, struct error *err)
{
	struct input input = { 0 };
	AUTO_CLOSE int in_fd = open(in_path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (!check_input(&input, in_fd, err) || !check_output(&input, out_path, err))
		return false;
	AUTO_FREE char *link_target = realpath(out_path, NULL);
	const char *path = link_target ? link_target : out_path;
	AUTO_FREE char *temporary = must_format("%s.XXXXXX", path);
	AUTO_CLOSE int fd = mkostemp(temporary, O_CLOEXEC);
	if (fd < 0)
		return fail_errno(err, "cannot write beside %s", out_path);
	struct symbolizer *symbolizer = symbolizer_create(options);
	bool rewritten = interpret_file(in_fd, fd, symbolizer, summary, err);
	symbolizer_destroy(symbolizer);
	if (rewritten && publish(fd, temporary, path, &input.status, err))
		return true;
	unlink(temporary);
	return false;
}

bool interpret_recording(const char *in_path, const char *out_path, const struct symbolizer_options *options,
			 struct interpret_summary *summary, struct error *err)
{
	*summary = (struct interpret_summary){ 0 };
	return interpret(in_path, out_path, options, summary, err) || fail_within(err, "cannot interpret %s", in_path);
}
