/* Recognises the code that compilers write for a function that only returns an address. */
#include "common/process/platform/platform.h"

enum { MAX_INSTRUCTIONS = 12, PAGE_SHIFT_OF_ADRP = 12, NO_REGISTER = 32 };

static uint64_t field(uint32_t word, unsigned shift, unsigned bits)
{
	return word >> shift & ((1U << bits) - 1);
}

static int64_t relative_operand(uint32_t word)
{
	int64_t value = (int64_t)(field(word, 5, 19) << 2 | field(word, 29, 2));
	return value - (value >> 20 << 21);
}

/* Hints, such as landing pads and the signing of return addresses, and the making and ending of a frame record. */
static bool leaves_result_alone(uint32_t word)
{
	return (word & 0xfffff01f) == 0xd503201f || word == 0xa9bf7bfd || word == 0x910003fd || word == 0xa8c17bfd;
}

bool code_returns_constant(struct cursor code, uint64_t address, struct returned_constant *returned)
{
	*returned = (struct returned_constant){ 0 };
	uint64_t holder = NO_REGISTER; /* The register that has the value so far. */
	uint32_t word;
	for (int i = 0; i < MAX_INSTRUCTIONS && cursor_copy(&code, sizeof word, &word); i++, address += sizeof word) {
		bool goes_on = field(word, 5, 5) == holder && !returned->is_loaded;
		if (leaves_result_alone(word))
			continue;
		if (word == 0xd65f03c0 || word == 0xd65f0bff) /* ret, retaa */
			return holder == 0;
		if ((word & 0x9f000000) == 0x90000000) /* adrp */
			*returned = (struct returned_constant){
				.value = ((address >> PAGE_SHIFT_OF_ADRP) + relative_operand(word))
					 << PAGE_SHIFT_OF_ADRP
			};
		else if ((word & 0x9f000000) == 0x10000000) /* adr */
			*returned = (struct returned_constant){ .value = address + relative_operand(word) };
		else if (goes_on && (word & 0xffc00000) == 0x91000000) /* add */
			returned->value += field(word, 10, 12);
		else if (goes_on && (word & 0xffc00000) == 0xf9400000) /* ldr */
			*returned = (struct returned_constant){ returned->value + field(word, 10, 12) * 8, true };
		else
			return false;
		holder = field(word, 0, 5);
	}
	return false;
}
