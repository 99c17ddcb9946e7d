#include "common/process/platform/x86_64/inferred_instruction.h"

#include <string.h>

/* What follows each opcode: . nothing, m an operand byte, b, w and z an immediate of 1, 2 and 2 or 4 bytes, B and Z an
 * operand byte and then such an immediate, q one of up to 8 bytes, a an address, t whatever group 3 needs. p is a
 * prefix, v one for vectors, and - is not valid. */
static const char plain_forms[] = "mmmmbz--mmmmbz--mmmmbz--mmmmbz--mmmmbzp-mmmmbzp-mmmmbzp-mmmmbzp-"
				  "--------------------------------" /* REX, which is taken first, and push and pop. */
				  "--vmppppzZbB....bbbbbbbbbbbbbbbbBZ-Bmmmmmmmmmmmm..........-....."
				  "aaaa....bz......bbbbbbbbqqqqqqqqBBw.vvBZ-.w..b-.mmmm---.mmmmmmmm"
				  "bbbbbbbbzz-b....p.pp..tt......mm";
static const char escaped_forms[] = "mmmm-.....-.-m--mmmmmmmmmmmmmmmmmmmm----mmmmmmmm......-.m-B-----"
				    "mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmBBBBmmm.mm--mmmm"
				    "zzzzzzzzzzzzzzzzmmmmmmmmmmmmmmmm...mBm--...mBmmmmmmmmmmmmmBmmmmm"
				    "mmBmBBBm........mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmm";

_Static_assert(sizeof plain_forms == 257 && sizeof escaped_forms == 257, "each opcode has a letter");

enum { REX_B = 1, REX_X = 2, REX_R = 4, REX_W = 8, MAX_PREFIXES = 12 };

static int32_t take_number(const uint8_t **at, unsigned bytes)
{
	int32_t value = 0;
	if (bytes == 1)
		value = (*at)[0] - ((*at)[0] & 0x80) * 2;
	else if (bytes == 4)
		memcpy(&value, *at, sizeof value);
	*at += bytes;
	return value;
}

static void take_operand(const uint8_t **at, unsigned rex, struct instruction_parts *parts)
{
	unsigned byte = *(*at)++, base = byte & 7;
	bool has_index = false;
	parts->mod = byte >> 6;
	parts->reg = (byte >> 3 & 7) | (rex & REX_R ? 8 : 0);
	parts->is_pc_relative = parts->mod == 0 && base == 5;
	if (parts->mod != 3 && base == 4) {
		has_index = (**at >> 3 & 7) != 4 || (rex & REX_X);
		base = *(*at)++ & 7;
	}
	bool has_no_base = parts->mod == 0 && base == 5;
	parts->rm = has_index || has_no_base ? UINT8_MAX : base | (rex & REX_B ? 8 : 0);
	parts->displacement = take_number(at, parts->mod == 1 ? 1 : parts->mod == 2 || has_no_base ? 4 : 0);
}

/* VEX and EVEX name one of the maps that other instructions reach by escapes. */
static char take_vector_opcode(const uint8_t **at, unsigned prefix)
{
	unsigned map = prefix == 0xc5 ? 1 : **at & 7;
	*at += prefix == 0xc5 ? 1 : prefix == 0xc4 ? 2 : 3;
	unsigned opcode = *(*at)++;
	if (map == 3 || (map == 1 && escaped_forms[opcode] == 'B'))
		return 'B';
	return map == 1 && opcode == 0x77 ? '.' : 'm';
}

static char take_opcode(const uint8_t **at, struct instruction_parts *parts)
{
	unsigned first = parts->opcode = *(*at)++;
	if (first >= 0x50 && first < 0x60)
		return '.';
	if (plain_forms[first] == 'v') {
		parts->opcode = OPCODE_OF_NO_INTEREST;
		return take_vector_opcode(at, first);
	}
	if (first != 0x0f)
		return plain_forms[first];
	unsigned second = *(*at)++;
	parts->opcode = OPCODE_ESCAPED | second;
	*at += second == 0x38 || second == 0x3a;
	return escaped_forms[second];
}

bool instruction_split(const uint8_t bytes[INSTRUCTION_ROOM_BYTES], struct instruction_parts *parts)
{
	const uint8_t *at = bytes;
	unsigned full_bytes = 4, rex = 0;
	*parts = (struct instruction_parts){ 0 };
	for (; plain_forms[*at] == 'p' && at < bytes + MAX_PREFIXES; at++)
		full_bytes = *at == 0x66 ? 2 : full_bytes;
	if ((*at & 0xf0) == 0x40)
		rex = *at++;
	parts->is_wide = rex & REX_W;
	full_bytes = parts->is_wide ? 4 : full_bytes;
	char form = take_opcode(&at, parts);
	parts->opcode_register = (parts->opcode & 7) | (rex & REX_B ? 8 : 0);
	if (form == '-' || form == 'p')
		return false;
	if (form == 'm' || form == 'B' || form == 'Z' || form == 't')
		take_operand(&at, rex, parts);
	if (form == 't' && parts->reg % 8 < 2)
		form = parts->opcode == 0xf6 ? 'b' : 'z';
	if (form == 'b' || form == 'B')
		parts->immediate = take_number(&at, 1);
	else if (form == 'a' || (form == 'q' && parts->is_wide))
		at += 8;
	else if (form == 'z' || form == 'Z' || form == 'q' || form == 'w')
		parts->immediate = take_number(&at, form == 'w' ? 2 : full_bytes);
	parts->length = at - bytes;
	return true;
}
