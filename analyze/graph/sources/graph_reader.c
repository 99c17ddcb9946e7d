/* Reads the graph file. Counts in it are never trusted for allocation: memory follows the bytes that arrive. */
#include "analyze/graph/sources/load.h"
#include "common/heap/graph_file.h"

enum { VARINT_LIMIT_BYTES = 10, TABLE_LIMIT = 100000000, NOTE_LIMIT = 1000, FIGURE_LIMIT = 1000 };

/* No address or size in a process comes near this, so sums of a few cannot overflow. */
#define ADDRESS_LIMIT (UINT64_C(1) << 60)

struct reader {
	struct input_stream *input;
	struct graph *graph;
	bool bad; /* Once set, every read gives 0. */
};

static uint64_t take_number(struct reader *reader, uint64_t largest)
{
	uint64_t value = 0;
	input_want(reader->input, VARINT_LIMIT_BYTES);
	reader->bad = reader->bad || !cursor_varint(&reader->input->rest, &value) || value > largest;
	return reader->bad ? 0 : value;
}

static uint32_t take_index(struct reader *reader, size_t count)
{
	reader->bad |= !count;
	return take_number(reader, count - 1);
}

static const uint8_t *take_bytes(struct reader *reader, size_t longest, size_t *length)
{
	const uint8_t *bytes = NULL;
	*length = take_number(reader, longest);
	input_want(reader->input, *length);
	reader->bad = reader->bad || !cursor_take(&reader->input->rest, *length, &bytes);
	if (reader->bad)
		*length = 0;
	return bytes;
}

static uint32_t take_string_id(struct reader *reader)
{
	return take_number(reader, reader->graph->strings.strings.count);
}

static void read_tables(struct reader *reader)
{
	struct graph *graph = reader->graph;
	for (uint64_t count = take_number(reader, TABLE_LIMIT), id = 1; id <= count && !reader->bad; id++) {
		size_t length;
		const uint8_t *text = take_bytes(reader, GRAPH_FILE_STRING_LIMIT_BYTES, &length);
		reader->bad = reader->bad || string_table_intern(&graph->strings, (const char *)text, length) != id;
	}
	for (uint64_t left = take_number(reader, NOTE_LIMIT); left && !reader->bad; left--) {
		struct graph_note note = { .warning = take_number(reader, 1) };
		note.text = take_string_id(reader);
		*ARRAY_APPEND(&graph->notes) = note;
	}
	for (uint64_t count = take_number(reader, TABLE_LIMIT), index = 0; index < count && !reader->bad; index++) {
		struct node_type type = { .class_name = take_string_id(reader) };
		type.type_name = take_string_id(reader);
		type.site = take_string_id(reader);
		type.stack = take_string_id(reader);
		type.flags = take_number(reader, UINT32_MAX);
		reader->bad |= graph_add_type(graph, type) != index;
	}
}

static void read_edges(struct reader *reader, int64_t previous)
{
	struct graph *graph = reader->graph;
	for (uint64_t left = take_number(reader, GRAPH_EDGE_LIMIT - graph->edges.count); left && !reader->bad; left--) {
		uint64_t step = take_number(reader, 2 * (uint64_t)GRAPH_NODE_LIMIT);
		previous += step % 2 ? -(int64_t)(step / 2) - 1 : (int64_t)(step / 2);
		reader->bad |= previous < 0 || previous >= graph->object_count;
		*ARRAY_APPEND(&graph->edges) = previous;
	}
}

static void read_nodes(struct reader *reader)
{
	struct graph *graph = reader->graph;
	graph->object_count = take_number(reader, GRAPH_NODE_LIMIT);
	uint64_t count = graph->object_count + take_number(reader, GRAPH_NODE_LIMIT - graph->object_count);
	uint64_t address = 0, total_bytes = 0;
	for (uint32_t index = 0; index < count && !reader->bad; index++) {
		struct node node = { .type_id = take_index(reader, graph->types.count) };
		if (!graph_is_root(graph, index)) {
			uint64_t step = take_number(reader, ADDRESS_LIMIT - address);
			reader->bad |= index && !step;
			node.address = address += step;
			total_bytes += node.bytes = take_number(reader, ADDRESS_LIMIT - total_bytes);
			node.generation = take_number(reader, UINT32_MAX);
			size_t length;
			const uint8_t *contents = take_bytes(reader, GRAPH_CONTENTS_LIMIT_BYTES, &length);
			node.contents = graph_store_contents(graph, contents, length);
		}
		read_edges(reader, index);
		node.edge_end = graph->edges.count;
		*ARRAY_APPEND(&graph->nodes) = node;
	}
}

bool graph_from_file(struct graph *graph, struct input_stream *input, struct error *err)
{
	struct reader reader = { input, graph, !cursor_skip(&input->rest, GRAPH_FILE_MAGIC) };
	uint64_t version = take_number(&reader, UINT64_MAX);
	if (version > GRAPH_FILE_VERSION)
		return fail(err, "it has graph format %lu, and this release reads up to %d: use a newer one", version,
			    GRAPH_FILE_VERSION);
	graph->source = take_index(&reader, SOURCE_COUNT);
	for (uint64_t count = take_number(&reader, FIGURE_LIMIT), figure = 0; figure < count; figure++) {
		uint64_t value = take_number(&reader, INT64_MAX);
		if (figure < HEAP_FIGURE_COUNT)
			graph->figures[figure] = value;
	}
	read_tables(&reader);
	read_nodes(&reader);
	/* Asking for more than is left makes the decompressor check its sum. */
	input_want(input, strlen(GRAPH_FILE_END) + 1);
	if (input->failed)
		return fail(err, "%s", input->problem.text);
	if (input->ended && chunk_reader_is_cut(input->reader))
		return fail(err, "the graph file is cut short");
	if (reader.bad || !cursor_skip(&input->rest, GRAPH_FILE_END))
		return fail(err, "the graph file is damaged or cut short");
	return true;
}
