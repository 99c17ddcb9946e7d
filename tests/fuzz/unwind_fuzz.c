/* The library's reader of unwind tables. The input is a module's only segment, and starts with .eh_frame_hdr. */
#include "preload/unwind/expression.h"
#include "preload/unwind/step.h"
#include "tests/fuzz/support.h"

/* The stack that expressions see is made up. */
bool stack_reader_load(UNUSED struct stack_reader *reader, uintptr_t address, uintptr_t *value)
{
	*value = address * 31;
	return address % sizeof address == 0;
}

static void evaluate(const struct cfi_frame *frame, struct cfi_rule rule)
{
	static const uintptr_t registers[REGISTER_COUNT] = { [REGISTER_SP] = 0x7000, [REGISTER_FP] = 0x7100 };
	uintptr_t result;
	if (rule.type == CFI_IN_REGISTER && rule.source_register >= REGISTER_COUNT)
		fuzz_fail("a rule names a register that does not exist");
	if (rule.type == CFI_AT_EXPRESSION || rule.type == CFI_IS_EXPRESSION)
		expression_evaluate(cfi_expression(frame, rule), registers, 0x7200, NULL, &result);
}

static void look_up(const struct cfi_module *module, uintptr_t pc)
{
	static struct cfi_frame frame;
	union step step = step_learn(module, pc + 1, &frame);
	if (step.type == STEP_FROM_SP && (step.cfa_offset < 8 || step.cfa_offset + step.fp_offset < -8))
		fuzz_fail("a quick step would read below its frame");
	if (!cfi_find(module, pc, &frame))
		return;
	evaluate(&frame, frame.row.cfa);
	for (size_t i = 0; i < REGISTER_COUNT; i++)
		evaluate(&frame, frame.row.registers[i]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	enum { FIRST_ROW_AT = 12, ROW_BYTES = 8, MAX_ROWS = 16 };
	ElfW(Phdr) segment = { .p_type = PT_LOAD, .p_flags = PF_R, .p_filesz = size };
	struct cfi_module module = { (uintptr_t)data, (uintptr_t)&segment, 1, (uintptr_t)data, 0 };
	for (size_t at = FIRST_ROW_AT; at + ROW_BYTES <= MIN(size, FIRST_ROW_AT + MAX_ROWS * ROW_BYTES);
	     at += ROW_BYTES) {
		int32_t function;
		memcpy(&function, data + at, sizeof function);
		for (uintptr_t offset = 0; offset < 256; offset = offset * 4 + 3)
			look_up(&module, (uintptr_t)data + function + offset);
	}
	return 0;
}
