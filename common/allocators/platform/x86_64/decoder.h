/* Instructions with their operands, as Zydis gives them. */
#pragma once

#include <Zydis/Zydis.h>

#include "common/allocators/platform/platform.h"

struct full_instruction {
	struct instruction basic;
	const uint8_t *bytes;
	ZydisDecodedInstruction details;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

bool instruction_decode_fully(const struct elf_file *file, uint64_t address, struct full_instruction *instruction);

const char *instruction_name(const struct full_instruction *instruction);

/* The number by which instructions encode the general register that holds this one, or -1. */
int register_number(ZydisRegister name);
