#include "analyze/replay/chunks.h"

#include "common/base/macros.h"
#include "common/format/file_format.h"
#include "common/format/replay_format.h"

#define RECORD_AGAIN "record it again with heaptrack --replayable"

void replay_chunks_init(struct replay_chunks *chunks, int fd)
{
	*chunks = (struct replay_chunks){ .reader = chunk_reader_create(fd) };
	record_reader_init(&chunks->head);
}

void replay_chunks_deinit(struct replay_chunks *chunks)
{
	chunk_reader_destroy(chunks->reader);
	record_reader_deinit(&chunks->head);
	lines_deinit(&chunks->text);
	zstd_lines_deinit(&chunks->index);
	buffer_deinit(&chunks->payload);
}

static bool read_definition(struct replay_chunks *chunks, struct cursor line, struct error *err)
{
	struct record_reader *head = &chunks->head;
	struct record record;
	record_parse(line, &record);
	if (!head->kde_version && record.tag != TAG_VERSION)
		return fail(err, "not a recording; make one with heaptrack --replayable");
	if (head->kde_version && !head->format_version && record.tag != TAG_FORMAT)
		return fail(err, "KDE heaptrack's recordings lack what a replay needs; " RECORD_AGAIN);
	if (record.tag == TAG_SAMPLE)
		return fail(err, "it was sampled, and a replay needs every call; " RECORD_AGAIN ", without --sample");
	if (record.tag == TAG_TIME)
		return fail(err, "it was decompressed, which drops what a replay needs; use the original .zst file");
	chunks->facts.has_gaps |= record.tag == TAG_MISSING;
	chunks->facts.is_attached |= record.tag == TAG_ATTACHED;
	/* A replay needs no names or stacks, so it does not keep them. */
	bool wanted = !head->format_version || record.tag == TAG_MEMORY;
	return !wanted || record_reader_take(head, &record, err);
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
	struct record record;
	record_parse(line, &record);
	struct cursor text = record_text(&record);
	if (record.tag == TAG_TIME)
		facts->last_ms = record.numbers[0];
	else if (record.tag == TAG_RESIDENT)
		facts->peak_resident_bytes =
			MAX(facts->peak_resident_bytes, record.numbers[0] * chunks->head.page_bytes);
	else if (record.tag == TAG_PAUSE)
		facts->was_paused = true;
	else if (record.tag == TAG_END)
		facts->has_end = !cursor_skip(&text, ENDING_FAILED);
}

static bool read_index(struct replay_chunks *chunks, const struct piece *piece, struct error *err)
{
	zstd_lines_start(&chunks->index, piece->bytes, piece->length);
	for (struct cursor run; zstd_lines_next(&chunks->index, &run, err);) {
		if (!cursor_left(&run))
			return true;
		while (cursor_left(&run))
			read_index_line(chunks, take_line(&run));
	}
	return false;
}

static bool keep_payload(struct replay_chunks *chunks, const struct piece *piece, struct error *err)
{
	const char *bytes;
	if (chunks->payload.length)
		return fail(err, "damaged: a chunk lacks its index");
	if (!chunk_reader_fetch(chunks->reader, piece->payload_offset, piece->payload_length, &bytes, err))
		return false;
	buffer_append(&chunks->payload, bytes, piece->payload_length);
	return true;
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
	for (struct piece piece; chunk_reader_next(chunks->reader, &piece, err);) {
		switch (piece.type) {
		case PIECE_TEXT:
			if (!read_definitions(chunks, &piece, err))
				return false;
			break;
		case PIECE_SKIPPABLE:
			if (piece.magic == FILE_REPLAY_MAGIC && !keep_payload(chunks, &piece, err))
				return false;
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
