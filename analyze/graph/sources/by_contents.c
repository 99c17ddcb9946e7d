#include "analyze/graph/sources/load.h"

#include <elf.h>
#include <fcntl.h>

#include "common/base/cleanup.h"
#include "common/heap/graph_file.h"

enum { SNIFFED_BYTES = 1 << 16 };

static bool starts_with(const struct input_stream *input, const char *text)
{
	struct cursor start = input->rest;
	return cursor_skip(&start, text);
}

static bool read_stream(struct graph *graph, struct input_stream *input, struct error *err)
{
	input_want(input, SNIFFED_BYTES);
	if (starts_with(input, GRAPH_FILE_MAGIC))
		return graph_from_file(graph, input, err);
	size_t length = cursor_left(&input->rest);
	if (!length && input->failed)
		return fail(err, "%s", input->problem.text);
	if (!length)
		return fail(err, chunk_reader_is_cut(input->reader) ? "it is cut short" : "it is empty");
	if (starts_with(input, ELFMAG))
		return fail(err, "a core file must be a plain file: decompress or save it first");
	if (starts_with(input, "v "))
		return fail(err, "it is a recording, not a graph: record with --graph FILE to get one");
	/* A dump may have lost its beginning. */
	if (starts_with(input, "{") || memmem(input->rest.pos, length, "\n{\"", 3))
		return graph_from_ruby_dump(graph, input, err);
	return fail(err, "it is not a heap graph, a core file or a Ruby heap dump");
}

bool graph_load_fd(struct graph *graph, int fd, struct error *err)
{
	char magic[SELFMAG];
	if (pread(fd, magic, sizeof magic, 0) == sizeof magic && memcmp(magic, ELFMAG, sizeof magic) == 0) {
		AUTO_CLOSE int core_fd = fd;
		return graph_from_core(graph, core_fd, err);
	}
	AUTO(input_deinit) struct input_stream input;
	input_init(&input, fd);
	return read_stream(graph, &input, err);
}

bool graph_load(struct graph *graph, const char *path, struct error *err)
{
	int fd = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return fail_errno(err, "cannot open %s", path);
	return graph_load_fd(graph, fd, err) || fail_within(err, "cannot read %s", path);
}
