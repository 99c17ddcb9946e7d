/* Finds references to a function without decoding: each is four bytes that give its distance or its address. */
#include "common/allocators/platform/platform.h"

bool code_refers_to(const struct elf_file *file, uint64_t address, const struct ranges *except)
{
	uint64_t start = module_segment_start(file, address);
	struct cursor code = module_bytes_from(file, start, PF_X);
	bool is_fixed = elf64_getehdr(file->elf)->e_type == ET_EXEC;
	for (size_t end = sizeof(int32_t); end <= cursor_left(&code); end++) {
		int32_t field;
		memcpy(&field, code.pos + end - sizeof field, sizeof field);
		if ((start + end + field == address || (is_fixed && (uint64_t)field == address)) &&
		    !ranges_contain(except, start + end - 1))
			return true;
	}
	return false;
}
