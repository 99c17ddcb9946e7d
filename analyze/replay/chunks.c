#include "analyze/replay/chunks.h"

#include "common/base/macros.h"
#include "common/format/file_format.h"
#include "common/format/replay_format.h"

#define RECORD_AGAIN "record it again with heaptrack --replayable"

void replay_chunks_init(struct replay_chunks *chunks, int fd)
{
	*chunks = (struct replay_chunks){ .frames = frame_reader_create(fd, FILE_REPLAY_MAGIC) };
}

void replay_chunks_deinit(struct replay_chunks *chunks)
{
	frame_reader_destroy(chunks->frames);
	lines_deinit(&chunks->text);
	frame_lines_deinit(&chunks->index);
	buffer_deinit(&chunks->payload);
}

static bool read_definition(struct replay_chunks *chunks, struct cursor line, struct error *err)
{
	if (chunks->lines_read++ == 0)
		return cursor_skip(&line, "v ") || fail(err, "not a recording; make one with heaptrack --replayable");
	if (cursor_skip(&line, "#format "))
		chunks->is_ours = true;
	else if (!chunks->is_ours)
		return fail(err, "KDE heaptrack's recordings lack what a replay needs; " RECORD_AGAIN);
	else if (cursor_skip(&line, "#sample "))
		return fail(err, "it was sampled, and a replay needs every call; " RECORD_AGAIN ", without --sample");
	else if (cursor_skip(&line, "#missing "))
		chunks->facts.has_gaps = true;
	else if (cursor_skip(&line, "A"))
		chunks->facts.is_attached = true;
	else if (cursor_skip(&line, "I"))
		cursor_field(&line, &chunks->page_bytes);
	else if (cursor_skip(&line, "c "))
		return fail(err, "it was decompressed, which drops what a replay needs; use the original .zst file");
	return true;
}

static bool read_definitions(struct replay_chunks *chunks, const struct piece *piece, struct error *err)
{
	lines_feed(&chunks->text, piece->bytes, piece->length);
	for (struct cursor run; lines_next(&chunks->text, &run, err);) {
		if (!cursor_left(&run))
			return true;
		while (cursor_left(&run))
			if (!read_definition(chunks, take_line(&run), err))
				return false;
	}
	return false;
}

static void read_index_line(struct replay_chunks *chunks, struct cursor line)
{
	struct stream_facts *facts = &chunks->facts;
	uint64_t pages;
	if (cursor_skip(&line, "c"))
		cursor_field(&line, &facts->last_ms);
	else if (cursor_skip(&line, "R") && cursor_field(&line, &pages))
		facts->peak_resident_bytes = MAX(facts->peak_resident_bytes, pages * chunks->page_bytes);
	else if (cursor_skip(&line, "#pause"))
		facts->was_paused = true;
	else if (cursor_skip(&line, "#end "))
		facts->has_end = !cursor_skip(&line, "failed");
}

static bool read_index(struct replay_chunks *chunks, const struct piece *piece, struct error *err)
{
	frame_lines_start(&chunks->index, piece->bytes, piece->length);
	for (struct cursor run; frame_lines_next(&chunks->index, &run, err);) {
		if (!cursor_left(&run))
			return true;
		while (cursor_left(&run))
			read_index_line(chunks, take_line(&run));
	}
	return false;
}

static bool take_chunk(struct replay_chunks *chunks, const struct piece *piece, struct cursor *frame, struct error *err)
{
	const struct buffer *payload = &chunks->payload;
	if (payload->length <= 1)
		return fail(err, chunks->facts.chunks ? "damaged: a chunk lacks its calls"
						      : "it lacks what a replay needs; " RECORD_AGAIN);
	if (*payload->bytes != REPLAY_FORMAT_VERSION)
		return fail(err, "its calls are in a later format; use a newer heaptrack-replay");
	*frame = cursor_over(payload->bytes + 1, payload->length - 1);
	chunks->facts.chunks++;
	return read_index(chunks, piece, err);
}

bool replay_chunks_next(struct replay_chunks *chunks, struct cursor *frame, struct error *err)
{
	*frame = (struct cursor){ 0 };
	chunks->payload.length = 0;
	for (struct piece piece; frame_reader_next(chunks->frames, &piece, err);) {
		switch (piece.kind) {
		case PIECE_TEXT:
			if (!read_definitions(chunks, &piece, err))
				return false;
			break;
		case PIECE_SKIPPABLE:
			if (chunks->payload.length)
				return fail(err, "damaged: a chunk lacks its index");
			buffer_append(&chunks->payload, piece.bytes, piece.length);
			break;
		case PIECE_CHUNK:
			return take_chunk(chunks, &piece, frame, err);
		case PIECE_NONE:
			return chunks->facts.chunks ||
			       fail(err, "not a recording, or cut short before its first calls; " RECORD_AGAIN);
		}
	}
	return false;
}
