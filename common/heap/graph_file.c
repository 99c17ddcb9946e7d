#include "common/heap/graph_file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/varint.h"
#include "common/format/compressor.h"

enum { FLUSH_BYTES = 1 << 20, COMPRESSION_LEVEL = 1 };

struct writer {
	int fd, failure;
	ZSTD_CCtx *zstd;
	struct buffer plain, packed;
};

static void flush(struct writer *writer, bool is_last)
{
	if (!writer->failure) {
		compressor_feed(writer->zstd, writer->plain.bytes, writer->plain.length, is_last, &writer->packed);
		if (!write_all(writer->fd, writer->packed.bytes, writer->packed.length))
			writer->failure = errno;
	}
	writer->plain.length = writer->packed.length = 0;
}

static void put_number(struct writer *writer, uint64_t value)
{
	if (writer->plain.length >= FLUSH_BYTES)
		flush(writer, false);
	append_varint(&writer->plain, value);
}

static void put_bytes(struct writer *writer, const void *bytes, size_t length)
{
	put_number(writer, length);
	if (length)
		buffer_append(&writer->plain, bytes, length);
}

static void put_head(struct writer *writer, const struct graph *graph)
{
	buffer_append(&writer->plain, GRAPH_FILE_MAGIC, strlen(GRAPH_FILE_MAGIC));
	/* Version 2 only added Python's objects, so earlier releases can still read a graph that has none. */
	put_number(writer, graph_has_python_objects(graph) ? GRAPH_FILE_VERSION : 1);
	put_number(writer, graph->source);
	put_number(writer, HEAP_FIGURE_COUNT);
	for (int figure = 0; figure < HEAP_FIGURE_COUNT; figure++)
		put_number(writer, graph->figures[figure]);
}

static void put_tables(struct writer *writer, const struct graph *graph)
{
	put_number(writer, graph->strings.strings.count);
	for (size_t i = 0; i < graph->strings.strings.count; i++) {
		const struct string_table_entry *string = &graph->strings.strings.items[i];
		put_bytes(writer, string->text, MIN(string->length, (size_t)GRAPH_FILE_STRING_LIMIT_BYTES));
	}
	put_number(writer, graph->notes.count);
	for (size_t i = 0; i < graph->notes.count; i++) {
		put_number(writer, graph->notes.items[i].warning);
		put_number(writer, graph->notes.items[i].text);
	}
	put_number(writer, graph->types.count);
	for (size_t i = 0; i < graph->types.count; i++) {
		const struct node_type *type = &graph->types.items[i];
		put_number(writer, type->class_name);
		put_number(writer, type->type_name);
		put_number(writer, type->site);
		put_number(writer, type->stack);
		put_number(writer, type->flags);
	}
}

static void put_edges(struct writer *writer, const struct graph *graph, uint32_t node)
{
	struct edges edges = graph_edges(graph, node);
	put_number(writer, edges.end - edges.begin);
	for (const uint32_t *edge = edges.begin; edge != edges.end; node = *edge++) {
		int64_t step = (int64_t)*edge - node;
		put_number(writer, step < 0 ? -2 * step - 1 : 2 * step);
	}
}

static void put_nodes(struct writer *writer, const struct graph *graph)
{
	put_number(writer, graph->object_count);
	put_number(writer, graph->nodes.count - graph->object_count);
	uint64_t previous_address = 0;
	for (uint32_t i = 0; i < graph->nodes.count; i++) {
		const struct node *node = &graph->nodes.items[i];
		put_number(writer, node->type_id);
		if (!graph_is_root(graph, i)) {
			put_number(writer, node->address - previous_address);
			previous_address = node->address;
			put_number(writer, node->bytes);
			put_number(writer, node->generation);
			size_t length;
			const uint8_t *contents = graph_contents(graph, i, &length);
			put_bytes(writer, contents, length);
		}
		put_edges(writer, graph, i);
	}
}

bool graph_write(const struct graph *graph, int fd, struct error *err)
{
	struct writer writer = { .fd = fd, .zstd = compressor_create(COMPRESSION_LEVEL) };
	put_head(&writer, graph);
	put_tables(&writer, graph);
	put_nodes(&writer, graph);
	buffer_append(&writer.plain, GRAPH_FILE_END, strlen(GRAPH_FILE_END));
	flush(&writer, true);
	ZSTD_freeCCtx(writer.zstd);
	buffer_deinit(&writer.plain);
	buffer_deinit(&writer.packed);
	errno = writer.failure;
	return !writer.failure || fail_errno(err, "cannot write the graph");
}

int create_owner_only_file(const char *path, struct error *err)
{
	AUTO_CLOSE int fd = make_parent_folders(path) ? open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600) : -1;
	struct stat status;
	/* A file that was there already keeps its mode unless it is changed. */
	if (fd < 0 || fstat(fd, &status) != 0 ||
	    (S_ISREG(status.st_mode) &&
	     (((status.st_mode & 0077) && fchmod(fd, 0600) != 0) || ftruncate(fd, 0) != 0))) {
		error_set_errno(err, "cannot create %s", path);
		return -1;
	}
	return take_fd(&fd);
}
