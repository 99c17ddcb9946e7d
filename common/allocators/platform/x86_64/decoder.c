#include "common/allocators/platform/x86_64/decoder.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

static struct {
	char file_name[32];
	bool is_loaded;
	ZydisDecoder decoder;
	__typeof__(ZydisDecoderDecodeInstruction) *decode;
	__typeof__(ZydisDecoderDecodeOperands) *decode_operands;
	__typeof__(ZydisMnemonicGetString) *name_of;
} zydis;

static void load(void)
{
	snprintf(zydis.file_name, sizeof zydis.file_name, "libZydis.so.%d.%d", ZYDIS_VERSION_MAJOR(ZYDIS_VERSION),
		 ZYDIS_VERSION_MINOR(ZYDIS_VERSION));
	void *library = dlopen(zydis.file_name, RTLD_LAZY);
	if (!library)
		return;
	__typeof__(ZydisDecoderInit) *init = dlsym(library, "ZydisDecoderInit");
	zydis.decode = dlsym(library, "ZydisDecoderDecodeInstruction");
	zydis.decode_operands = dlsym(library, "ZydisDecoderDecodeOperands");
	zydis.name_of = dlsym(library, "ZydisMnemonicGetString");
	zydis.is_loaded = init && zydis.decode && zydis.decode_operands && zydis.name_of &&
			  ZYAN_SUCCESS(init(&zydis.decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64));
}

bool decoder_load(struct error *err)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, load);
	return zydis.is_loaded ||
	       fail(err, "%s, which heaptrack needs to read its code, is not installed", zydis.file_name);
}

static enum flow flow_of(const ZydisDecodedInstruction *details)
{
	bool is_direct = details->raw.imm[0].is_relative;
	switch (details->mnemonic) {
	case ZYDIS_MNEMONIC_NOP:
	case ZYDIS_MNEMONIC_INT3:
		return FLOW_PADDING;
	case ZYDIS_MNEMONIC_JMP:
		return is_direct ? FLOW_JUMP : FLOW_INDIRECT_JUMP;
	case ZYDIS_MNEMONIC_CALL:
		return is_direct ? FLOW_CALL : FLOW_INDIRECT_CALL;
	case ZYDIS_MNEMONIC_RET:
	case ZYDIS_MNEMONIC_UD2:
	case ZYDIS_MNEMONIC_HLT:
		return FLOW_END;
	default:
		return is_direct ? FLOW_BRANCH : FLOW_ON;
	}
}

static bool decode(struct cursor code, uint64_t address, ZydisDecoderContext *context, ZydisDecodedInstruction *details,
		   struct instruction *instruction)
{
	if (!ZYAN_SUCCESS(zydis.decode(&zydis.decoder, context, code.pos, cursor_left(&code), details)))
		return false;
	*instruction = (struct instruction){ address, address + details->length, 0, flow_of(details) };
	if (details->raw.imm[0].is_relative)
		instruction->target = instruction->end + details->raw.imm[0].value.s;
	else if (details->attributes & ZYDIS_ATTRIB_IS_RELATIVE)
		instruction->target = instruction->end + details->raw.disp.value;
	return true;
}

bool instruction_decode(const struct elf_file *file, uint64_t address, struct instruction *instruction)
{
	ZydisDecoderContext context;
	ZydisDecodedInstruction details;
	return decode(module_bytes_from(file, address, PF_X), address, &context, &details, instruction);
}

bool instruction_decode_fully(const struct elf_file *file, uint64_t address, struct full_instruction *instruction)
{
	struct cursor code = module_bytes_from(file, address, PF_X);
	ZydisDecoderContext context;
	memset(instruction, 0, sizeof *instruction);
	instruction->bytes = code.pos;
	return decode(code, address, &context, &instruction->details, &instruction->basic) &&
	       ZYAN_SUCCESS(zydis.decode_operands(&zydis.decoder, &context, &instruction->details,
						  instruction->operands, instruction->details.operand_count));
}

const char *instruction_name(const struct full_instruction *instruction)
{
	return zydis.name_of(instruction->details.mnemonic);
}

int register_number(ZydisRegister name)
{
	if (name >= ZYDIS_REGISTER_RAX && name <= ZYDIS_REGISTER_R15)
		return (int)name - ZYDIS_REGISTER_RAX;
	if (name >= ZYDIS_REGISTER_EAX && name <= ZYDIS_REGISTER_R15D)
		return (int)name - ZYDIS_REGISTER_EAX;
	if (name >= ZYDIS_REGISTER_AX && name <= ZYDIS_REGISTER_R15W)
		return (int)name - ZYDIS_REGISTER_AX;
	/* al to bl come first, and then ah to bh before the rest. */
	if (name >= ZYDIS_REGISTER_AH && name <= ZYDIS_REGISTER_R15B)
		return (int)name - ZYDIS_REGISTER_AH;
	return name >= ZYDIS_REGISTER_AL && name <= ZYDIS_REGISTER_BL ? (int)name - ZYDIS_REGISTER_AL : -1;
}
