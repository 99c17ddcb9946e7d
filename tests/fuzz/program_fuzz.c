/* What heaptrack reads of a program before it starts it. */
#include <fcntl.h>

#include "common/allocators/planner.h"
#include "common/base/cleanup.h"
#include "common/process/program_type.h"
#include "tests/fuzz/support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct program program;
	struct error err;
	program_inspect(fuzz_packed_file_of(0, cursor_over(data, size)).path, &program);
	program_can_load_library(&program, "program", &err);
	static const struct named_entries none;
	static const struct symbolizer_options no_places;
	AUTO_CLOSE int fd = open(program.path, O_RDONLY | O_CLOEXEC);
	AUTO(module_plan_deinit) struct module_plan as_program = { 0 }, as_library = { 0 };
	planner_plan_program(&as_program, fd,
			     &(struct program_request){ "/program", &none, .places = { &no_places, -1 } });
	planner_plan_library(&as_library, fd);
	return 0;
}
