#include "analyze/load/file_counter.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "common/base/units.h"

bool file_counter_open(struct file_counter *file, struct tally *tally, const char *path, uint64_t offset_ms,
		       struct error *err)
{
	bool standard_input = strcmp(path, "-") == 0;
	int fd = standard_input ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return fail_errno(err, "cannot open %s", standard_input ? "standard input" : path);
	*file = (struct file_counter){ .tally = tally, .reader = chunk_reader_create(fd) };
	file->chunks = (struct chunk_counter){ .tally = tally, .reader = file->reader };
	tally_begin_file(tally, offset_ms);
	tally->importer.late_names.file = file->reader;
	return true;
}

void file_counter_deinit(struct file_counter *file)
{
	chunk_counter_deinit(&file->chunks);
	oldest_kde_deinit(&file->oldest_kde);
	lines_deinit(&file->lines);
	definition_unpacker_deinit(&file->packed);
	chunk_reader_destroy(file->reader);
	*file = (struct file_counter){ 0 };
}

static bool count_text(struct file_counter *file, const struct piece *text, struct error *err)
{
	bool is_start = !file->tally->records.kde_version && !lines_has_partial(&file->lines);
	file->is_oldest_kde |= is_start && oldest_kde_recognise(cursor_over(text->bytes, text->length));
	if (is_start && !file->is_oldest_kde && text->bytes[0] != *record_tag_spelling(TAG_VERSION) &&
	    text->bytes[0] != '#' && text->bytes[0] != '\n')
		return fail(err, "not a heaptrack recording");
	lines_feed(&file->lines, text->bytes, text->length);
	for (struct cursor run; lines_next(&file->lines, &run, err);) {
		if (!cursor_left(&run))
			return true;
		if (file->is_oldest_kde)
			run = oldest_kde_rewrite(&file->oldest_kde, run);
		if (!tally_lines(file->tally, run, err))
			return false;
	}
	return false;
}

static void count_packed(struct file_counter *file, const struct piece *piece)
{
	struct tally *tally = file->tally;
	if (tally->options->no_index || lines_has_partial(&file->lines) ||
	    !definition_unpacker_start(&file->packed, file->reader, piece) ||
	    !record_reader_take_packed(&tally->records, &file->packed))
		return;
	chunk_reader_skip(file->reader, file->packed.text_length);
	tally_add_infos(tally);
}

static void show_progress(const struct chunk_reader *reader, struct progress *progress)
{
	progress_begin(progress, "Reading: %s", format_bytes((int64_t)chunk_reader_offset(reader)).text);
	progress_show(progress, chunk_reader_share_read(reader));
}

bool file_counter_read(struct file_counter *file, struct progress *progress, struct error *err)
{
	if (chunk_reader_is_seekable(file->reader) &&
	    chunk_reader_size(file->reader) < chunk_reader_offset(file->reader))
		return fail(err, "it has been overwritten by a new recording");
	for (struct piece piece; chunk_reader_next(file->reader, &piece, err);) {
		if (piece.type == PIECE_NONE || (file->tally->listener && file->tally->listener->is_done))
			return true;
		if ((piece.type == PIECE_CHUNK && !chunk_counter_count(&file->chunks, &piece, err)) ||
		    (piece.type == PIECE_TEXT && !count_text(file, &piece, err)))
			return false;
		if (piece.type == PIECE_SKIPPABLE)
			count_packed(file, &piece);
		if (tally_can_close_infos(file->tally)) {
			if (!file->tally->listener && !chunk_counter_settle_peak(&file->chunks, err))
				return false;
			tally_close_infos(file->tally);
		}
		if (progress && progress_is_due(progress))
			show_progress(file->reader, progress);
	}
	return false;
}

bool file_counter_is_cut(const struct file_counter *file)
{
	return chunk_reader_is_cut(file->reader) || lines_has_partial(&file->lines);
}
