/* A perf map or a jitdump. It is read at once, and again as it grows, and both ways must give the same names. */
#include <unistd.h>

#include "common/base/cleanup.h"
#include "common/base/macros.h"
#include "common/symbols/code_log.h"
#include "common/symbols/code_name.h"
#include "tests/fuzz/support.h"

enum { STEPS = 3, ADDRESSES = 0x280, ADDRESS_STEP = 4 };

static void check_part(struct cursor part)
{
	if (part.pos > part.end || cursor_left(&part) >= CODE_NAME_LIMIT_BYTES)
		fuzz_fail("a part of a name is too long");
	for (; part.pos != part.end; part.pos++)
		if (*part.pos < ' ')
			fuzz_fail("a name has a control character");
}

static void compare_at(const struct code_map *whole, const struct code_map *grown, uint64_t address)
{
	const struct code_range *a = code_map_find(whole, address), *b = code_map_find(grown, address);
	if (!a && !b)
		return;
	if (!a || !b || strcmp(a->name, b->name) != 0 || a->line_count != b->line_count)
		fuzz_fail("a file that grows gives other names");
	if (address < a->start || address >= a->end)
		fuzz_fail("a range does not hold its address");
	struct code_name name = code_name_parse(a->name, address & ADDRESS_STEP);
	check_part(name.function);
	check_part(name.file);
	const struct code_line *line = code_range_line(a, address);
	if (line)
		check_part(cursor_over(line->file, strlen(line->file)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	enum code_log_format format = size && *data == 'D' ? CODE_LOG_JITDUMP : CODE_LOG_PERF_MAP;
	AUTO(code_log_deinit) struct code_log whole = { format, .fd = dup(fuzz_file_of(0, data, size).fd) };
	AUTO(code_log_deinit) struct code_log grown = { format, .fd = dup(whole.fd) };
	code_log_read(&whole, UINT64_MAX);
	for (size_t step = 1; step <= STEPS; step++) {
		fuzz_file_of(0, data, size * step / STEPS);
		code_log_read(&grown, UINT64_MAX);
	}
	for (uint64_t address = 0; address < ADDRESSES; address += ADDRESS_STEP)
		compare_at(&whole.map, &grown.map, address);
	compare_at(&whole.map, &grown.map, UINT64_MAX - 1);
	return 0;
}
