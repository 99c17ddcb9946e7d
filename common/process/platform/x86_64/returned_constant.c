/* Recognises the code that compilers write for a function that only returns an address. */
#include "common/process/platform/platform.h"

static void skip_prologue(struct cursor *code)
{
	cursor_skip(code, "\xf3\x0f\x1e\xfa"); /* endbr64 */
	cursor_skip(code, "\x55\x48\x89\xe5"); /* push %rbp; mov %rsp,%rbp */
}

static bool is_epilogue(struct cursor code)
{
	cursor_skip(&code, "\x5d"); /* pop %rbp */
	return cursor_skip(&code, "\xc3");
}

bool code_returns_constant(struct cursor code, uint64_t address, struct returned_constant *returned)
{
	const uint8_t *start = code.pos;
	int32_t operand;
	*returned = (struct returned_constant){ 0 };
	skip_prologue(&code);
	if (cursor_skip(&code, "\x48\xb8")) /* movabs $VALUE,%rax */
		return cursor_copy(&code, sizeof returned->value, &returned->value) && is_epilogue(code);
	returned->is_loaded = cursor_skip(&code, "\x48\x8b\x05");                     /* mov OFFSET(%rip),%rax */
	bool is_relative = returned->is_loaded || cursor_skip(&code, "\x48\x8d\x05"); /* lea OFFSET(%rip),%rax */
	if (!is_relative && cursor_skip(&code, "\x48\x8b\x04\x25"))                   /* mov ADDRESS,%rax */
		returned->is_loaded = true;
	else if (!is_relative && !cursor_skip(&code, "\xb8") && !cursor_skip(&code, "\x48\xc7\xc0")) /* mov $VALUE */
		return false;
	if (!cursor_copy(&code, sizeof operand, &operand))
		return false;
	returned->value = (is_relative ? address + (code.pos - start) : 0) + operand;
	return is_epilogue(code);
}
