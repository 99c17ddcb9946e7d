/* Cuts a Ruby heap dump into records. */
#include "analyze/graph/sources/load.h"
#include "analyze/graph/sources/ruby_builder.h"
#include "common/base/cleanup.h"
#include "common/base/units.h"

enum { LINE_LIMIT_BYTES = 1 << 30, JOINED_LINE_LIMIT = 16, HOPELESS_LINES = 100000 };

/* The length of the input up to the first newline at or after `from`, or up to its end. Past the limit, it gives up. */
static size_t line_length(struct input_stream *input, size_t from)
{
	while (from <= LINE_LIMIT_BYTES && input_want(input, from + 1)) {
		const uint8_t *newline = memchr(input->rest.pos + from, '\n', cursor_left(&input->rest) - from);
		if (newline)
			return newline - input->rest.pos;
		from = cursor_left(&input->rest);
	}
	return cursor_left(&input->rest);
}

/* A newline in a file's or a method's name splits a record over several lines. Lengthens `length` if so. */
static bool parse_joined(struct input_stream *input, size_t *length, struct ruby_record *record)
{
	static const char file_field[] = "\"file\":\"";
	if (!memmem(input->rest.pos, *length, file_field, strlen(file_field)))
		return false;
	for (size_t joined = 1, end = *length; joined < JOINED_LINE_LIMIT && input_want(input, end + 3); joined++) {
		if (memcmp(input->rest.pos + end, "\n{\"", 3) == 0)
			return false;
		end = line_length(input, end + 1);
		if (ruby_record_parse(cursor_over(input->rest.pos, end), record)) {
			*length = end;
			return true;
		}
	}
	return false;
}

static bool read_records(struct graph *graph, struct input_stream *input, struct ruby_builder *builder,
			 struct error *err)
{
	for (uint64_t bad_in_a_row = 0; input_want(input, 1);) {
		size_t length = line_length(input, 0);
		if (length > LINE_LIMIT_BYTES)
			return fail(err, "it has a line of more than %s", format_bytes(LINE_LIMIT_BYTES).text);
		struct ruby_record record;
		if (ruby_record_parse(cursor_over(input->rest.pos, length), &record) ||
		    parse_joined(input, &length, &record)) {
			bad_in_a_row = 0;
			if (!ruby_builder_add(builder, &record, err))
				return false;
		} else if (++bad_in_a_row > HOPELESS_LINES) {
			return fail(err, "%s lines in a row are not records of a Ruby heap dump",
				    format_count(HOPELESS_LINES).text);
		} else {
			graph->skipped_lines += length > 0;
		}
		input->rest.pos += MIN(length + 1, cursor_left(&input->rest));
	}
	if (graph->nodes.count)
		return true;
	return fail(err, "%s", input->failed ? input->problem.text : "no line is an object of a Ruby heap dump");
}

bool graph_from_ruby_dump(struct graph *graph, struct input_stream *input, struct error *err)
{
	struct ruby_builder *builder = ruby_builder_create(graph);
	bool read = read_records(graph, input, builder, err);
	if (read)
		ruby_builder_finish(builder);
	ruby_builder_destroy(builder);
	if (input->failed)
		graph_note(graph, true, "Only the start of the dump could be read: %s.", input->problem.text);
	else if (read && chunk_reader_is_cut(input->reader))
		graph_note(graph, true, "The compressed dump is cut short: later objects are missing.");
	if (graph->skipped_lines)
		graph_note(graph, true, "Skipped %s %s cut, malformed or repeated.",
			   format_count((int64_t)graph->skipped_lines).text,
			   graph->skipped_lines == 1 ? "line that is" : "lines that are");
	return read;
}
