/* The reader of heaptrack --interpret. Names come from a stand-in, as the real symbolizer starts processes. */
#include "analyze/interpret/interpret.h"
#include "common/base/cleanup.h"
#include "common/base/macros.h"
#include "tests/fuzz/support.h"

struct symbol_module *symbolizer_add_module(UNUSED struct symbolizer *symbolizer, const struct module_source *source)
{
	static uint64_t modules[4];
	return (struct symbol_module *)&modules[(strlen(source->path) + source->build_id_bytes) % 4];
}

struct symbolizer *symbolizer_create(UNUSED const struct symbolizer_options *options)
{
	return NULL;
}

void symbolizer_destroy(UNUSED struct symbolizer *symbolizer)
{
}

bool symbolizer_prefetch(UNUSED struct symbolizer *symbolizer, UNUSED struct symbol_module *module,
			 UNUSED uint64_t address)
{
	return true;
}

struct source_frames symbolizer_resolve(UNUSED struct symbolizer *symbolizer, UNUSED struct symbol_module *module,
					uint64_t address)
{
	static const struct source_frame frames[] = { { "inner", NULL, 0, AUTHOR_COMPILER },
						      { NULL, "a.c", 1, AUTHOR_UNKNOWN },
						      { "main", "a.c", 2, AUTHOR_UNKNOWN } };
	return (struct source_frames){ frames, address % (ARRAY_LENGTH(frames) + 1), NULL };
}

const char *symbolizer_module_problem(UNUSED struct symbolizer *symbolizer, struct symbol_module *module)
{
	return (uintptr_t)module & sizeof(uint64_t) ? "the file was not found" : NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct interpret_summary summary = { 0 };
	struct error err;
	interpret_file(fuzz_packed_file_of(0, cursor_over(data, size)).fd, fuzz_file_of(1, NULL, 0).fd, NULL, &summary,
		       &err);
	buffer_deinit(&summary.problems);
	return 0;
}
