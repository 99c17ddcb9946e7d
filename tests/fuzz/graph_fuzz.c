/* heaptrack-graph on a graph file, a Ruby heap dump or a core file. The first byte picks the question. */
#include "analyze/graph/workspace.h"
#include "common/base/cleanup.h"
#include "tests/fuzz/support.h"

static const struct {
	const char *words;
	bool compares;
} questions[] = {
	{ .words = "stats" },
	{ .words = "stats --by site --json" },
	{ .words = "list" },
	{ .words = "list --json --lost" },
	{ .words = "roots" },
	{ .words = "leaks" },
	{ .words = "why *" },
	{ .words = "why *a* --json" },
	{ .words = "retained" },
	{ .words = "retained --by type --json" },
	{ .words = "export --format gml -o /dev/null" },
	{ .words = "export * --collapse --with holders --format dot -o /dev/null" },
	{ .words = "narrow *e* --with retained" },
	{ .words = "diff", .compares = true },
	{ .words = "border", .compares = true },
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size)
		return 0;
	struct error err;
	AUTO(workspace_deinit) struct workspace workspace = { 0 };
	if (!workspace_load(&workspace, fuzz_packed_file_of(0, cursor_over(data + 1, size - 1)).path, &err))
		return 0;

	/* Half of a dump is a dump too. The other types are compared with themselves. */
	size_t before_size = workspace.graphs.items[0].source == SOURCE_RUBY ? size / 2 : size - 1;
	__auto_type question = &questions[data[0] % ARRAY_LENGTH(questions)];
	struct fuzz_words words;
	if (question->compares)
		fuzz_words_init(&words, "> %s %s", question->words,
				fuzz_packed_file_of(1, cursor_over(data + 1, before_size)).path);
	else
		fuzz_words_init(&words, "> %s", question->words);
	struct command command;
	if (!command_parse(&command, words.count, words.items, true, &err))
		fuzz_fail(err.text);
	workspace_run(&workspace, &command, &err);
	return 0;
}
