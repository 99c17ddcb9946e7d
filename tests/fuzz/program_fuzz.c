/* What heaptrack reads of a program before it starts it. */
#include "common/process/program_type.h"
#include "tests/fuzz/support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct program program;
	struct error err;
	program_inspect(fuzz_packed_file_of(0, cursor_over(data, size)).path, &program);
	program_can_load_library(&program, "program", &err);
	program_uses_shared_allocator(&program, "program", &err);
	return 0;
}
