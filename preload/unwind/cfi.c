#include "preload/unwind/cfi.h"

#include "common/base/macros.h"

/* Pointer encodings, from the Linux Standard Base. */
enum {
	ENCODING_FORM = 0x07,
	ENCODING_VARINT = 0x01,
	ENCODING_SIGNED = 0x08,
	ENCODING_BASE = 0x70,
	ENCODING_PC_RELATIVE = 0x10,
	ENCODING_SORTED_TABLE = 0x3b,
};

/* Call frame instructions, from DWARF 5 section 6.4.2. */
enum {
	OP_NOP,
	OP_SET_LOC,
	OP_ADVANCE_LOC1,
	OP_ADVANCE_LOC2,
	OP_ADVANCE_LOC4,
	OP_OFFSET_EXTENDED,
	OP_RESTORE_EXTENDED,
	OP_UNDEFINED,
	OP_SAME_VALUE,
	OP_REGISTER,
	OP_REMEMBER_STATE,
	OP_RESTORE_STATE,
	OP_DEF_CFA,
	OP_DEF_CFA_REGISTER,
	OP_DEF_CFA_OFFSET,
	OP_DEF_CFA_EXPRESSION,
	OP_EXPRESSION,
	OP_OFFSET_EXTENDED_SF,
	OP_DEF_CFA_SF,
	OP_DEF_CFA_OFFSET_SF,
	OP_VAL_OFFSET,
	OP_VAL_OFFSET_SF,
	OP_VAL_EXPRESSION,
	OP_NEGATE_SIGNING_WITH_PC = 0x2c,
	OP_NEGATE_SIGNING,
	OP_GNU_ARGS_SIZE,
	OP_ADVANCE_LOC = 0x40,
	OP_OFFSET = 0x80,
	OP_RESTORE = 0xc0,
	OP_OPERAND = 0x3f,
};

struct program {
	struct cfi_frame *frame;
	uint64_t code_unit, location, return_register;
	int64_t data_unit;
	uint8_t pointer_encoding;
	bool has_augmentation, has_signal_mark;
	size_t remembered_count;
};

bool cfi_signed_varint(struct cursor *cur, int64_t *out)
{
	const uint8_t *start = cur->pos;
	uint64_t value;
	if (!cursor_varint(cur, &value))
		return false;
	size_t bits = 7 * (cur->pos - start);
	*out = (int64_t)(bits < 64 && cur->pos[-1] & 0x40 ? value | UINT64_MAX << bits : value);
	return true;
}

bool cfi_number(struct cursor *cur, size_t bytes, bool is_signed, uint64_t *out)
{
	const uint8_t *source;
	if (!cursor_take(cur, bytes, &source))
		return false;
	*out = is_signed && source[bytes - 1] & 0x80 ? UINT64_MAX : 0;
	while (bytes--)
		*out = *out << 8 | source[bytes];
	return true;
}

static bool read_pointer(struct cursor *cur, uint8_t encoding, uint64_t *out)
{
	static const uint8_t widths[] = { 8, 0, 2, 4, 8, 0, 0, 0 };
	uintptr_t base = (encoding & ENCODING_BASE) == ENCODING_PC_RELATIVE ? (uintptr_t)cur->pos : 0;
	size_t width = widths[encoding & ENCODING_FORM];
	bool is_signed = encoding & ENCODING_SIGNED, read;
	if ((encoding & ENCODING_FORM) == ENCODING_VARINT)
		read = is_signed ? cfi_signed_varint(cur, (int64_t *)out) : cursor_varint(cur, out);
	else
		read = width && cfi_number(cur, width, is_signed, out);
	if (read)
		*out += base;
	return read;
}

static bool take_block(struct cursor *cur, struct cursor *block)
{
	uint64_t length;
	if (!cursor_varint(cur, &length) || !cursor_take(cur, length, &block->pos))
		return false;
	block->end = block->pos + length;
	return true;
}

struct cursor cfi_expression(const struct cfi_frame *frame, struct cfi_rule rule)
{
	/* Its length was checked when the rule was read. */
	struct cursor cur = cursor_over(frame->expressions + rule.offset, INT32_MAX), block = { 0 };
	take_block(&cur, &block);
	return block;
}

static bool read_expression(const struct program *program, struct cursor *cur, uint8_t type, struct cfi_rule *rule)
{
	struct cursor block;
	*rule = (struct cfi_rule){ .type = type };
	return !__builtin_sub_overflow((intptr_t)cur->pos, (intptr_t)program->frame->expressions, &rule->offset) &&
	       take_block(cur, &block);
}

static bool read_offset(struct cursor *cur, bool is_signed, int64_t unit, int32_t *offset)
{
	uint64_t value;
	if (!(is_signed ? cfi_signed_varint(cur, (int64_t *)&value) : cursor_varint(cur, &value)))
		return false;
	return !__builtin_mul_overflow((int64_t)value, unit, offset);
}

static bool read_source_register(struct cursor *cur, struct cfi_rule *rule)
{
	uint64_t number;
	if (!cursor_varint(cur, &number))
		return false;
	rule->type = number < REGISTER_COUNT ? CFI_IN_REGISTER : CFI_UNDEFINED;
	rule->source_register = number;
	return true;
}

static bool run_register_instruction(struct program *program, struct cursor *cur, uint8_t op, uint64_t number)
{
	struct cfi_rule rule = { .type = CFI_SAME };
	bool read = true;
	switch (op) {
	case OP_OFFSET_EXTENDED:
	case OP_OFFSET_EXTENDED_SF:
		rule.type = CFI_AT_OFFSET;
		read = read_offset(cur, op == OP_OFFSET_EXTENDED_SF, program->data_unit, &rule.offset);
		break;
	case OP_VAL_OFFSET:
	case OP_VAL_OFFSET_SF:
		rule.type = CFI_IS_OFFSET;
		read = read_offset(cur, op == OP_VAL_OFFSET_SF, program->data_unit, &rule.offset);
		break;
	case OP_RESTORE_EXTENDED:
		if (number < REGISTER_COUNT)
			rule = program->frame->initial.registers[number];
		break;
	case OP_UNDEFINED:
		rule.type = CFI_UNDEFINED;
		break;
	case OP_SAME_VALUE:
		break;
	case OP_REGISTER:
		read = read_source_register(cur, &rule);
		break;
	case OP_EXPRESSION:
	case OP_VAL_EXPRESSION:
		read = read_expression(program, cur, op == OP_EXPRESSION ? CFI_AT_EXPRESSION : CFI_IS_EXPRESSION,
				       &rule);
		break;
	default:
		return false;
	}
	if (number < REGISTER_COUNT)
		program->frame->row.registers[number] = rule;
	return read;
}

static bool define_cfa(const struct program *program, struct cursor *cur, uint8_t op)
{
	struct cfi_row *row = &program->frame->row;
	bool is_factored = op == OP_DEF_CFA_SF || op == OP_DEF_CFA_OFFSET_SF;
	if (op != OP_DEF_CFA_OFFSET && op != OP_DEF_CFA_OFFSET_SF && !read_source_register(cur, &row->cfa))
		return false;
	if (op != OP_DEF_CFA_REGISTER &&
	    !read_offset(cur, is_factored, is_factored ? program->data_unit : 1, &row->cfa_offset))
		return false;
	if (row->cfa.type == CFI_IN_REGISTER)
		row->cfa.offset = row->cfa_offset;
	return true;
}

static bool run_extended_instruction(struct program *program, struct cursor *cur, uint8_t op)
{
	struct cfi_frame *frame = program->frame;
	uint64_t operand;
	switch (op) {
	case OP_NOP:
	/* A signature is taken off whether there is one or not. */
	case OP_NEGATE_SIGNING_WITH_PC:
	case OP_NEGATE_SIGNING:
		return true;
	case OP_GNU_ARGS_SIZE:
		return cursor_varint(cur, &operand);
	case OP_SET_LOC:
		return read_pointer(cur, program->pointer_encoding, &program->location);
	case OP_ADVANCE_LOC1:
	case OP_ADVANCE_LOC2:
	case OP_ADVANCE_LOC4:
		if (!cfi_number(cur, 1U << (op - OP_ADVANCE_LOC1), false, &operand))
			return false;
		program->location += operand * program->code_unit;
		return true;
	case OP_REMEMBER_STATE:
		if (program->remembered_count == ARRAY_LENGTH(frame->remembered))
			return false;
		frame->remembered[program->remembered_count++] = frame->row;
		return true;
	case OP_RESTORE_STATE:
		if (program->remembered_count == 0)
			return false;
		frame->row = frame->remembered[--program->remembered_count];
		return true;
	case OP_DEF_CFA:
	case OP_DEF_CFA_SF:
	case OP_DEF_CFA_REGISTER:
	case OP_DEF_CFA_OFFSET:
	case OP_DEF_CFA_OFFSET_SF:
		return define_cfa(program, cur, op);
	case OP_DEF_CFA_EXPRESSION:
		return read_expression(program, cur, CFI_IS_EXPRESSION, &frame->row.cfa);
	default:
		return cursor_varint(cur, &operand) && run_register_instruction(program, cur, op, operand);
	}
}

static bool run_instructions(struct program *program, struct cursor cur, uintptr_t pc)
{
	bool understood = true;
	while (understood && program->location <= pc && cursor_left(&cur)) {
		uint8_t op = *cur.pos++, operand = op & OP_OPERAND;
		if (op >= OP_RESTORE)
			understood = run_register_instruction(program, &cur, OP_RESTORE_EXTENDED, operand);
		else if (op >= OP_OFFSET)
			understood = run_register_instruction(program, &cur, OP_OFFSET_EXTENDED, operand);
		else if (op >= OP_ADVANCE_LOC)
			program->location += operand * program->code_unit;
		else
			understood = run_extended_instruction(program, &cur, op);
	}
	return understood;
}

struct cursor cfi_segment_from(const struct cfi_module *module, uintptr_t address, unsigned flags)
{
	FOR_EACH_SEGMENT (segment, module) {
		uintptr_t offset = address - (module->bias + segment->p_vaddr);
		if (segment->p_type == PT_LOAD && !(~segment->p_flags & (flags | PF_R)) && offset < segment->p_filesz)
			return cursor_over((const void *)address, segment->p_filesz - offset);
	}
	return (struct cursor){ 0 };
}

/* An entry describes a function, or else what several have in common. `common` is 0 for the latter. */
static bool take_entry(struct cursor *cur, struct cursor *body, uintptr_t *common)
{
	uint64_t length, distance;
	if (!cfi_number(cur, 4, false, &length) || (length == UINT32_MAX && !cfi_number(cur, 8, false, &length)) ||
	    !cursor_take(cur, length, &body->pos))
		return false;
	body->end = cur->pos;
	uintptr_t start = (uintptr_t)body->pos;
	if (!cfi_number(body, 4, false, &distance))
		return false;
	*common = distance ? start - distance : 0;
	return true;
}

static bool read_augmentation(struct program *program, const char *letters, struct cursor data)
{
	for (; *letters; letters++) {
		uint8_t encoding = 0;
		uint64_t personality;
		if (*letters == 'S')
			program->has_signal_mark = true;
		/* These two tell of AArch64's second signing key and tagged stacks, and have no data. */
		else if (*letters == 'B' || *letters == 'G')
			continue;
		else if (!cursor_copy(&data, 1, &encoding) ||
			 (*letters == 'P' && !read_pointer(&data, encoding, &personality)))
			return false;
		if (*letters == 'R')
			program->pointer_encoding = encoding;
	}
	return true;
}

/* Leaves `cur` at the entry's initial instructions. */
static bool read_common_entry(struct program *program, struct cursor entry, struct cursor *cur)
{
	uintptr_t common;
	uint8_t version;
	const uint8_t *letters, *address_sizes;
	struct cursor data;
	if (!take_entry(&entry, cur, &common) || common || !cursor_copy(cur, 1, &version) || version > 4 ||
	    !cursor_take(cur, strnlen((const char *)cur->pos, cursor_left(cur)) + 1, &letters) ||
	    !cursor_take(cur, version == 4 ? 2 : 0, &address_sizes) || !cursor_varint(cur, &program->code_unit) ||
	    !cfi_signed_varint(cur, &program->data_unit) || !cursor_varint(cur, &program->return_register) ||
	    program->return_register >= REGISTER_COUNT)
		return false;
	program->has_augmentation = letters[0] == 'z';
	if (!program->has_augmentation)
		return !letters[0];
	return take_block(cur, &data) && read_augmentation(program, (const char *)letters + 1, data);
}

/* Fails unless the entry is that of the function which holds `pc`. */
static bool run_entry(const struct cfi_module *module, struct cursor body, uintptr_t common, uintptr_t pc,
		      struct cfi_frame *frame)
{
	struct program program = { .frame = frame };
	struct cursor initial, skipped;
	uint64_t start, length;
	frame->initial = frame->row = (struct cfi_row){ .cfa.type = CFI_UNDEFINED };
	frame->expressions = body.pos;
	if (!read_common_entry(&program, cfi_segment_from(module, common, 0), &initial) ||
	    !read_pointer(&body, program.pointer_encoding, &start) ||
	    !read_pointer(&body, program.pointer_encoding & ~ENCODING_BASE, &length) || pc - start >= length ||
	    (program.has_augmentation && !take_block(&body, &skipped)) || !run_instructions(&program, initial, pc))
		return false;
	frame->function_start = start;
	frame->function_end = start + length;
	frame->initial = frame->row;
	program.location = start;
	if (!run_instructions(&program, body, pc))
		return false;
	/* Handwritten code may keep its return address in another register. */
	struct cfi_rule rule = frame->row.registers[program.return_register];
	if (program.return_register != REGISTER_RETURN && rule.type == CFI_SAME)
		rule = (struct cfi_rule){ CFI_IN_REGISTER, program.return_register, 0 };
	frame->row.registers[REGISTER_RETURN] = rule;
	frame->has_signal_mark = program.has_signal_mark;
	return true;
}

/* The index has a row for each function, in the order of their addresses. Both numbers count from the header. */
static uintptr_t search_index(uintptr_t header, struct cursor index, uint64_t count, uintptr_t pc)
{
	const struct __attribute__((packed)) {
		int32_t start, entry;
	} *row = (const void *)index.pos;
	if (!count || count > cursor_left(&index) / sizeof *row)
		return 0;
	for (intptr_t wanted = (intptr_t)(pc - header); count > 1; count -= count / 2)
		if (row[count / 2].start <= wanted)
			row += count / 2;
	return header + row->entry;
}

/* Each entry is tried in turn. Compilers give a function's start as a distance, and then its length, in four bytes
 * each.
 */
static bool find_without_header(const struct cfi_module *module, uintptr_t pc, struct cfi_frame *frame)
{
	struct cursor cur = cfi_segment_from(module, module->first_entry, 0), body;
	for (uintptr_t common; take_entry(&cur, &body, &common);) {
		int32_t function[2];
		struct cursor peek = body;
		if (common && cursor_copy(&peek, sizeof function, function) &&
		    pc - ((uintptr_t)body.pos + function[0]) < (uint32_t)function[1] &&
		    run_entry(module, body, common, pc, frame))
			return true;
	}
	return false;
}

bool cfi_find(const struct cfi_module *module, uintptr_t pc, struct cfi_frame *frame)
{
	if (LIBC_IS_MUSL && module->first_entry)
		return find_without_header(module, pc, frame);
	struct cursor cur = cfi_segment_from(module, module->unwind_header, 0), body;
	struct {
		uint8_t version, section_encoding, count_encoding, index_encoding;
	} header;
	uint64_t first, count;
	if (!module->unwind_header || !cursor_copy(&cur, sizeof header, &header) || header.version != 1 ||
	    !read_pointer(&cur, header.section_encoding, &first))
		return false;
	/* A linker that does not understand every entry leaves the index out. Each entry is then tried in turn. */
	bool has_index =
		header.index_encoding == ENCODING_SORTED_TABLE && read_pointer(&cur, header.count_encoding, &count);
	cur = cfi_segment_from(module, has_index ? search_index(module->unwind_header, cur, count, pc) : first, 0);
	for (uintptr_t common; take_entry(&cur, &body, &common);) {
		if (common && run_entry(module, body, common, pc, frame))
			return true;
		if (has_index)
			break;
	}
	return false;
}
