/* Splits x86-64 code into instructions, with as little as inferred_frame.c needs to know of each. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { INSTRUCTION_ROOM_BYTES = 32, OPCODE_ESCAPED = 0x100, OPCODE_OF_NO_INTEREST = 0x200 };

struct instruction_parts {
	unsigned length, opcode;
	bool is_wide, is_pc_relative;
	uint8_t opcode_register; /* For the likes of push, which have it in the opcode. */
	uint8_t mod, reg,
		rm; /* With a memory operand, `rm` is its base register, or UINT8_MAX if it is not so simple. */
	int32_t displacement, immediate;
};

/* False for what is no instruction. */
bool instruction_split(const uint8_t bytes[INSTRUCTION_ROOM_BYTES], struct instruction_parts *parts);
