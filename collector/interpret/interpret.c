#include "collector/interpret/interpret.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "collector/interpret/chunk_walk.h"
#include "collector/interpret/renamer.h"
#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/memory.h"
#include "common/format/compressor.h"

enum { TEXT_BATCH_BYTES = 128 << 10 };

struct rewriter {
	struct symbolizer *symbolizer;
	struct renamer *renamer;
	int out_fd;
	ZSTD_CCtx *zstd;
	struct buffer text, packed;
	bool in_frame;
};

static void rewriter_deinit(struct rewriter *rewriter)
{
	renamer_destroy(rewriter->renamer);
	symbolizer_destroy(rewriter->symbolizer);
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

static bool survey_line(void *context, struct cursor line, struct error *err)
{
	return renamer_survey(context, line, err);
}

static bool rewrite_line(void *context, struct cursor line, struct error *err)
{
	struct rewriter *rewriter = context;
	rewriter->in_frame = true;
	return renamer_rewrite(rewriter->renamer, line, &rewriter->text, err) &&
	       (rewriter->text.length < TEXT_BATCH_BYTES || compress_text(rewriter, false, err));
}

static bool copy_frame(void *context, struct cursor frame, struct error *err)
{
	return compress_text(context, true, err) && write_output(context, frame.pos, cursor_left(&frame), err);
}

static bool rewrite(struct cursor recording, int out_fd, const struct symbolizer_options *options,
		    struct interpret_summary *summary, struct error *err)
{
	AUTO(rewriter_deinit) struct rewriter rewriter = { .symbolizer = symbolizer_create(options), .out_fd = out_fd };
	rewriter.renamer = renamer_create(rewriter.symbolizer, summary);
	rewriter.zstd = compressor_create(COMPRESSOR_TEXT_LEVEL);
	if (!chunk_walk(recording, &(struct chunk_visitor){ survey_line, NULL, rewriter.renamer }, err) ||
	    !chunk_walk(recording, &(struct chunk_visitor){ rewrite_line, copy_frame, &rewriter }, err))
		return false;
	renamer_summarize(rewriter.renamer);
	return compress_text(&rewriter, true, err);
}

struct input {
	struct stat status;
	struct cursor bytes;
	bool being_written;
};

static void input_deinit(struct input *input)
{
	if (input->bytes.pos)
		munmap((void *)input->bytes.pos, cursor_left(&input->bytes));
}

static bool input_open(struct input *input, const char *path, struct error *err)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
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
	void *bytes = mmap(NULL, input->status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (bytes == MAP_FAILED)
		return fail_errno(err, "cannot read it");
	input->bytes = cursor_over(bytes, input->status.st_size);
	return true;
}

static bool check_output(const struct input *input, const char *path, struct error *err)
{
	struct stat status;
	if (stat(path, &status) != 0)
		return make_parent_folders(path) || fail_errno(err, "cannot make the folder of %s", path);
	if (!S_ISREG(status.st_mode))
		return fail(err, "%s is not a regular file", path);
	if (input->being_written && status.st_dev == input->status.st_dev && status.st_ino == input->status.st_ino)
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
	AUTO(input_deinit) struct input input = { 0 };
	if (!input_open(&input, in_path, err) || !check_output(&input, out_path, err))
		return false;
	AUTO_FREE char *link_target = realpath(out_path, NULL);
	const char *path = link_target ? link_target : out_path;
	AUTO_FREE char *temporary = must_format("%s.XXXXXX", path);
	AUTO_CLOSE int fd = mkostemp(temporary, O_CLOEXEC);
	if (fd < 0)
		return fail_errno(err, "cannot write beside %s", out_path);
	if (rewrite(input.bytes, fd, options, summary, err) && publish(fd, temporary, path, &input.status, err))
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
