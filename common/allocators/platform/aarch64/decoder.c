#include "common/allocators/platform/aarch64/encoding.h"
#include "common/base/macros.h"

static uint32_t field(uint32_t bits, unsigned lowest, unsigned count)
{
	return bits >> lowest & ((UINT32_C(1) << count) - 1);
}

static uint64_t signed_field(uint32_t bits, unsigned lowest, unsigned count)
{
	uint64_t sign = UINT64_C(1) << (count - 1);
	return (field(bits, lowest, count) ^ sign) - sign;
}

static enum form form_of(uint32_t bits)
{
	static const struct {
		uint32_t mask, bits;
		enum form form;
	} forms[] = {
		{ 0xfc000000, 0x14000000, FORM_B },
		{ 0xfc000000, 0x94000000, FORM_BL },
		{ 0xff000000, 0x54000000, FORM_B_COND },
		{ 0x7e000000, 0x34000000, FORM_CBZ },
		{ 0x7e000000, 0x36000000, FORM_TBZ },
		{ 0x7e000000, 0x74000000, FORM_COMPARE_AND_BRANCH },
		{ 0xfeff0000, 0xd61f0000, FORM_BR },
		{ 0xfeff0000, 0xd63f0000, FORM_BLR },
		{ 0xffff0000, 0xd65f0000, FORM_RET },
		{ 0xffc0001f, 0x5500001f, FORM_RET }, /* retaasppc and retabsppc */
		{ 0x9f000000, 0x10000000, FORM_ADR },
		{ 0x9f000000, 0x90000000, FORM_ADRP },
		{ 0x3b000000, 0x18000000, FORM_LOAD_LITERAL },
		{ 0xffc00000, 0x91000000, FORM_ADD },
		{ 0xffc00000, 0xf9400000, FORM_LOAD },
		{ 0xffe0ffe0, 0xaa0003e0, FORM_MOVE },
		{ 0xffffffff, 0xd503201f, FORM_NOP },
		{ 0xffffff3f, 0xd503241f, FORM_BTI },
		{ 0xffffffbf, 0xd503233f, FORM_SIGN },
		{ 0xffffffff, 0xd50324ff, FORM_SIGN_WITH_PC }, /* pacm */
		{ 0xffffdbff, 0xdac183fe, FORM_SIGN_WITH_PC }, /* paciasppc and its kin */
		{ 0xffc0001f, 0xf380001f, FORM_SIGN_WITH_PC }, /* autiasppc and autibsppc */
		{ 0xffe0001f, 0xd4000001, FORM_SYSTEM_CALL },
		{ 0xff000000, 0xd4000000, FORM_TRAP },
		{ 0xffff0000, 0x00000000, FORM_TRAP }, /* udf */
	};
	for (size_t i = 0; i < ARRAY_LENGTH(forms); i++)
		if ((bits & forms[i].mask) == forms[i].bits)
			return forms[i].form;
	return FORM_OTHER;
}

static uint64_t target_of(uint32_t bits, enum form form, uint64_t address)
{
	switch (form) {
	case FORM_B:
	case FORM_BL:
		return address + signed_field(bits, 0, 26) * INSTRUCTION_BYTES;
	case FORM_B_COND:
	case FORM_CBZ:
	case FORM_LOAD_LITERAL:
		return address + signed_field(bits, 5, 19) * INSTRUCTION_BYTES;
	case FORM_TBZ:
		return address + signed_field(bits, 5, 14) * INSTRUCTION_BYTES;
	case FORM_COMPARE_AND_BRANCH:
		return address + signed_field(bits, 5, 9) * INSTRUCTION_BYTES;
	case FORM_ADR:
		return address + (signed_field(bits, 5, 19) << 2 | field(bits, 29, 2));
	case FORM_ADRP:
		return address - address % ADRP_PAGE_BYTES +
		       (signed_field(bits, 5, 19) << 2 | field(bits, 29, 2)) * ADRP_PAGE_BYTES;
	case FORM_ADD:
		return field(bits, 10, 12);
	case FORM_LOAD:
		return field(bits, 10, 12) * sizeof(uint64_t);
	default:
		return 0;
	}
}

struct word word_decode(uint32_t bits, uint64_t address)
{
	enum form form = form_of(bits);
	return (struct word){ .bits = bits,
			      .form = form,
			      .address = address,
			      .target = target_of(bits, form, address),
			      .destination = field(bits, 0, 5),
			      .source = field(bits, form == FORM_MOVE ? 16 : 5, 5) };
}

bool word_read(const struct elf_file *file, uint64_t address, struct word *word)
{
	struct cursor code = module_bytes_from(file, address, PF_X);
	uint32_t bits;
	if (address % INSTRUCTION_BYTES || !cursor_copy(&code, sizeof bits, &bits))
		return false;
	*word = word_decode(bits, address);
	return true;
}

bool decoder_load(UNUSED struct error *err)
{
	return true;
}

static enum flow flow_of(enum form form)
{
	switch (form) {
	case FORM_B:
		return FLOW_JUMP;
	case FORM_BL:
		return FLOW_CALL;
	case FORM_B_COND:
	case FORM_CBZ:
	case FORM_TBZ:
	case FORM_COMPARE_AND_BRANCH:
		return FLOW_BRANCH;
	case FORM_BR:
		return FLOW_INDIRECT_JUMP;
	case FORM_BLR:
		return FLOW_INDIRECT_CALL;
	case FORM_RET:
	case FORM_TRAP:
		return FLOW_END;
	case FORM_NOP:
		return FLOW_PADDING;
	default:
		return FLOW_ON;
	}
}

/* Steps back to the nearest instruction that seems to set a register, other than by copying it. */
static bool find_setter(const struct elf_file *file, struct word *word)
{
	enum { MOST_STEPS = 8 };
	unsigned wanted = word->source;
	for (unsigned i = 0; i < MOST_STEPS && word_read(file, word->address - INSTRUCTION_BYTES, word); i++) {
		if (flow_of(word->form) != FLOW_ON && word->form != FORM_NOP)
			return false;
		if (word->destination == wanted && word->form != FORM_MOVE)
			return true;
		if (word->destination == wanted)
			wanted = word->source;
	}
	return false;
}

/* A branch through a register takes its address from the instructions before it. `adrp` and `ldr` read a slot, as in
 * the PLT. `adrp` and `add` are how a linker extends a direct branch that does not reach. */
static void resolve(const struct elf_file *file, struct word word, struct instruction *instruction)
{
	if (!find_setter(file, &word) || (word.form != FORM_LOAD && word.form != FORM_ADD))
		return;
	struct word low = word;
	if (!find_setter(file, &word) || word.form != FORM_ADRP)
		return;
	if (low.form == FORM_ADD && instruction->flow == FLOW_INDIRECT_CALL)
		return;
	instruction->target = word.target + low.target;
	if (low.form == FORM_ADD)
		instruction->flow = FLOW_JUMP;
}

bool instruction_decode(const struct elf_file *file, uint64_t address, struct instruction *instruction)
{
	struct word word;
	if (!word_read(file, address, &word))
		return false;
	enum flow flow = flow_of(word.form);
	*instruction =
		(struct instruction){ address, address + INSTRUCTION_BYTES, flow == FLOW_ON ? 0 : word.target, flow };
	if (flow == FLOW_INDIRECT_JUMP || flow == FLOW_INDIRECT_CALL)
		resolve(file, word, instruction);
	return true;
}
