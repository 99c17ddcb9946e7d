/* The reader of heaptrack --interpret. Names come from a stand-in, as the real symbolizer starts processes. */
#include "collector/interpret/chunk_walk.h"
#include "collector/interpret/renamer.h"
#include "common/base/cleanup.h"
#include "common/base/macros.h"
#include "tests/fuzz/support.h"

struct symbol_module *symbolizer_add_module(UNUSED struct symbolizer *symbolizer, const struct module_source *source)
{
	static uint64_t modules[4];
	return (struct symbol_module *)&modules[(strlen(source->path) + source->build_id_bytes) % 4];
}

void symbolizer_prefetch(UNUSED struct symbolizer *symbolizer, UNUSED struct symbol_module *module,
			 UNUSED uint64_t address)
{
}

struct source_frames symbolizer_resolve(UNUSED struct symbolizer *symbolizer, UNUSED struct symbol_module *module,
					uint64_t address)
{
	static const struct source_frame frames[] = { { "inner", NULL, 0 }, { NULL, "a.c", 1 }, { "main", "a.c", 2 } };
	return (struct source_frames){ frames, address % (ARRAY_LENGTH(frames) + 1) };
}

const char *symbolizer_module_problem(UNUSED struct symbolizer *symbolizer, struct symbol_module *module)
{
	return (uintptr_t)module & sizeof(uint64_t) ? "the file was not found" : NULL;
}

static bool survey(void *renamer, struct cursor line, struct error *err)
{
	return renamer_survey(renamer, line, err);
}

static bool rewrite(void *renamer, struct cursor line, struct error *err)
{
	AUTO(buffer_deinit) struct buffer out = { 0 };
	return renamer_rewrite(renamer, line, &out, err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(buffer_deinit) struct buffer file = { 0 };
	fuzz_pack(cursor_over(data, size), &file);
	struct cursor recording = cursor_over(file.bytes, file.length);
	struct interpret_summary summary = { 0 };
	struct renamer *renamer = renamer_create(NULL, &summary);
	struct error err;
	if (chunk_walk(recording, &(struct chunk_visitor){ survey, NULL, renamer }, &err) &&
	    chunk_walk(recording, &(struct chunk_visitor){ rewrite, NULL, renamer }, &err))
		renamer_summarize(renamer);
	renamer_destroy(renamer);
	buffer_deinit(&summary.problems);
	return 0;
}
