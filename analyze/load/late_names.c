#include "analyze/load/late_names.h"

#include "common/base/cleanup.h"
#include "common/format/lines.h"
#include "common/format/record_reader.h"

enum { LIMIT_BYTES = 256 << 20 };

void late_names_deinit(struct late_names *names)
{
	string_table_deinit(&names->texts);
	pair_map_deinit(&names->frames_by_address);
	free(names->frames.items);
}

static const char *take_field(struct late_names *names, struct cursor *text)
{
	struct cursor field = { text->pos, memchr(text->pos, '\t', cursor_left(text)) ?: text->end };
	text->pos = field.end;
	cursor_skip(text, "\t");
	return string_table_text(&names->texts,
				 string_table_intern(&names->texts, (const char *)field.pos, cursor_left(&field)));
}

/* Returns about how much memory it has taken. */
static size_t take_lines(struct late_names *names, struct cursor run)
{
	size_t bytes = 0;
	while (cursor_left(&run)) {
		struct cursor line = take_line(&run), start = line;
		struct record record;
		if (!cursor_skip(&start, record_tag_spelling(TAG_NAME)))
			continue;
		record_parse(line, &record);
		if (record.tag != TAG_NAME || record.malformed)
			continue;
		struct cursor text = record_text(&record);
		struct frame *frame = ARRAY_APPEND(&names->frames);
		*frame = (struct frame){ .line = record.numbers[1] };
		frame->module = take_field(names, &text);
		frame->function = take_field(names, &text);
		frame->file = take_field(names, &text);
		pair_map_set(&names->frames_by_address, record.numbers[0], 0, names->frames.count);
		bytes += cursor_left(&line) + sizeof *frame;
	}
	return bytes;
}

/* Damage just ends this pass. The main one reports it. */
static void read_ahead(struct late_names *names)
{
	struct chunk_reader *reader = names->file ? chunk_reader_reopen(names->file) : NULL;
	AUTO(lines_deinit) struct lines lines = { 0 };
	struct error ignored;
	bool goes_on = reader != NULL;
	size_t bytes = 0;
	for (struct piece piece; goes_on && chunk_reader_next(reader, &piece, &ignored) && piece.type != PIECE_NONE;) {
		packed_definitions_skip_text(reader, &piece);
		if (piece.type != PIECE_TEXT)
			continue;
		lines_feed(&lines, piece.bytes, piece.length);
		for (struct cursor run;
		     (goes_on = bytes < LIMIT_BYTES && lines_next(&lines, &run, &ignored)) && cursor_left(&run);)
			bytes += take_lines(names, run);
	}
	chunk_reader_destroy(reader);
}

const struct frame *late_names_find(struct late_names *names, uint32_t address)
{
	if (!names->is_read)
		read_ahead(names);
	names->is_read = true;
	uint32_t number = pair_map_get(&names->frames_by_address, address, 0);
	return number ? &names->frames.items[number - 1] : NULL;
}
