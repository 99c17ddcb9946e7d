#include "analyze/graph/sources/input.h"

#include "common/base/units.h"

void input_init(struct input_stream *input, int fd)
{
	*input = (struct input_stream){ .reader = chunk_reader_create(fd) };
}

void input_deinit(struct input_stream *input)
{
	if (input->reader)
		chunk_reader_destroy(input->reader);
	buffer_deinit(&input->held);
	*input = (struct input_stream){ 0 };
}

static bool append_piece(struct input_stream *input)
{
	struct piece piece;
	if (!chunk_reader_next(input->reader, &piece, &input->problem))
		return false;
	input->ended = piece.type == PIECE_NONE;
	if (piece.type != PIECE_TEXT)
		return true;
	buffer_append(&input->held, piece.bytes, piece.length);
	input->total_bytes += piece.length;
	return input->total_bytes <= INPUT_LIMIT_BYTES ||
	       fail(&input->problem, "it holds more than %s", format_bytes(INPUT_LIMIT_BYTES).text);
}

bool input_refill(struct input_stream *input, size_t length)
{
	if (input->ended)
		return false;
	size_t left = cursor_left(&input->rest);
	if (left && left < input->held.length)
		memmove(input->held.bytes, input->rest.pos, left);
	input->held.length = left;
	while (input->held.length < length && !input->ended)
		if (!append_piece(input))
			input->ended = input->failed = true;
	input->rest = cursor_over(input->held.bytes, input->held.length);
	return input->held.length >= length;
}
