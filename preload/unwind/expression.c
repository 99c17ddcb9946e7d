#include "preload/unwind/expression.h"

#include "preload/unwind/cfi.h"

/* From DWARF 5 section 7.7.1: what compilers, linkers and hand-written assembly put in unwind tables. */
enum {
	OP_DEREF = 0x06,
	OP_CONST1U = 0x08,
	OP_CONST8S = 0x0f,
	OP_CONSTU,
	OP_CONSTS,
	OP_DUP,
	OP_DROP,
	OP_AND = 0x1a,
	OP_MINUS = 0x1c,
	OP_MUL = 0x1e,
	OP_OR = 0x21,
	OP_PLUS,
	OP_PLUS_UCONST,
	OP_SHL,
	OP_SHR,
	OP_GE = 0x2a,
	OP_LIT0 = 0x30,
	OP_LIT31 = 0x4f,
	OP_BREG0 = 0x70,
	OP_BREG31 = 0x8f,
	OP_BREGX = 0x92,
};

static bool read_constant(struct cursor *code, uint8_t op, uint64_t *value)
{
	if (op >= OP_LIT0 && op <= OP_LIT31) {
		*value = op - OP_LIT0;
		return true;
	}
	if (op >= OP_CONST1U && op <= OP_CONST8S)
		return cfi_number(code, 1U << (op - OP_CONST1U) / 2, op & 1, value);
	return (op == OP_CONSTU && cursor_varint(code, value)) ||
	       (op == OP_CONSTS && cfi_signed_varint(code, (int64_t *)value));
}

/* Returns false also where `op` pushes no operand of its own. */
static bool read_operand(struct cursor *code, uint8_t op, const uintptr_t *registers, uint64_t *value)
{
	if (op >= OP_BREG0 && op <= OP_BREG31 && op < OP_BREG0 + REGISTER_COUNT &&
	    cfi_signed_varint(code, (int64_t *)value)) {
		*value += registers[op - OP_BREG0];
		return true;
	}
	uint64_t number;
	int64_t offset;
	if (op == OP_BREGX && cursor_varint(code, &number) && cfi_signed_varint(code, &offset) &&
	    machine_constant_register(number, value)) {
		*value += offset;
		return true;
	}
	return read_constant(code, op, value);
}

static bool combine(uint8_t op, uintptr_t *left, uintptr_t right)
{
	switch (op) {
	case OP_DROP:
		return true;
	case OP_AND:
		*left &= right;
		return true;
	case OP_MINUS:
		*left -= right;
		return true;
	case OP_MUL:
		*left *= right;
		return true;
	case OP_OR:
		*left |= right;
		return true;
	case OP_PLUS:
		*left += right;
		return true;
	case OP_SHL:
		*left <<= right & 63;
		return true;
	case OP_SHR:
		*left >>= right & 63;
		return true;
	case OP_GE:
		*left = (intptr_t)*left >= (intptr_t)right;
		return true;
	default:
		return false;
	}
}

bool expression_evaluate(struct cursor code, const uintptr_t registers[REGISTER_COUNT], uintptr_t cfa,
			 struct stack_reader *reader, uintptr_t *result)
{
	uintptr_t stack[8] = { cfa }, *top = stack;
	while (cursor_left(&code)) {
		uint8_t op = *code.pos++;
		uint64_t value = *top;
		if (op == OP_DUP || read_operand(&code, op, registers, &value)) {
			if (++top == stack + ARRAY_LENGTH(stack))
				return false;
			*top = value;
		} else if (op == OP_DEREF) {
			if (!stack_reader_load(reader, value, top))
				return false;
		} else if (op == OP_PLUS_UCONST && cursor_varint(&code, &value)) {
			*top += value;
		} else if (top == stack || !combine(op, --top, value)) {
			return false;
		}
	}
	*result = *top;
	return true;
}

static bool take_op(struct cursor *code, uint8_t op)
{
	bool is_there = cursor_left(code) && *code->pos == op;
	code->pos += is_there;
	return is_there;
}

bool expression_is_address(struct cursor code, unsigned register_number, int64_t *offset)
{
	return take_op(&code, OP_BREG0 + register_number) && cfi_signed_varint(&code, offset) && !cursor_left(&code);
}

bool expression_is_load(struct cursor code, unsigned register_number, int64_t *offset, uint64_t *addend)
{
	if (!take_op(&code, OP_BREG0 + register_number) || !cfi_signed_varint(&code, offset) ||
	    !take_op(&code, OP_DEREF))
		return false;
	*addend = 0;
	uint8_t op;
	if (!cursor_copy(&code, 1, &op))
		return true;
	bool adds = op == OP_PLUS_UCONST ? cursor_varint(&code, addend)
					 : read_constant(&code, op, addend) && take_op(&code, OP_PLUS);
	return adds && !cursor_left(&code);
}
