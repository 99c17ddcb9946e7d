#include "common/process/remote/platform/aarch64/frame_rules.h"

#include "common/base/cursor.h"
#include "common/base/macros.h"

enum { MAX_ENTRY_BYTES = 16384, MAX_REMEMBERED = 8 };
enum { ENCODING_UDATA4 = 0x03, ENCODING_SDATA4 = 0x0b, ENCODING_DATAREL_SDATA4 = 0x3b, ENCODING_FORMAT = 0x0f };

enum operation {
	NOP,
	ADVANCE_1 = 2,
	ADVANCE_2,
	ADVANCE_4,
	OFFSET_EXTENDED,
	RESTORE_EXTENDED,
	UNDEFINED,
	SAME_VALUE,
	IN_REGISTER,
	REMEMBER_STATE,
	RESTORE_STATE,
	DEFINE_BASE,
	DEFINE_BASE_REGISTER,
	DEFINE_BASE_OFFSET,
	BASE_EXPRESSION,
	EXPRESSION,
	SIGNED_OFFSET,
	VALUE_EXPRESSION = 0x16,
	TOGGLE_SIGNING = 0x2d,
	/* These have an operand in their low bits. */
	ADVANCE = 0x40,
	OFFSET = 0x80,
	RESTORE = 0xc0,
};

struct program {
	uint64_t code_factor;
	int64_t data_factor;
	uint64_t location, place;
	struct frame_rules rules, initial, remembered[MAX_REMEMBERED];
	size_t remembered_count;
	bool has_failed;
};

static uint64_t take_number(struct program *program, struct cursor *code)
{
	uint64_t value = 0;
	program->has_failed |= !cursor_varint(code, &value);
	return value;
}

static int64_t take_signed(struct program *program, struct cursor *code)
{
	const uint8_t *start = code->pos;
	uint64_t value = take_number(program, code), bits = 7 * (code->pos - start);
	return (int64_t)(bits && bits < 64 && value >> (bits - 1) ? value - (UINT64_C(1) << bits) : value);
}

static uint32_t take_fixed(struct program *program, struct cursor *code, size_t length)
{
	uint32_t value = 0;
	program->has_failed |= !cursor_copy(code, length, &value);
	return value;
}

static struct cursor take_block(struct program *program, struct cursor *code)
{
	const uint8_t *bytes;
	uint64_t length = take_number(program, code);
	if (cursor_take(code, length, &bytes))
		return cursor_over(bytes, length);
	program->has_failed = true;
	return cursor_over(NULL, 0);
}

/* Those of vector registers are of no interest. */
static void set_rule(struct program *program, uint64_t number, struct register_rule rule)
{
	if (number < DWARF_REGISTER_COUNT)
		program->rules.registers[number] = rule;
}

static struct register_rule saved_at(const struct program *program, uint64_t factored_offset)
{
	return (struct register_rule){ RULE_SAVED, (int64_t)(factored_offset * program->data_factor) };
}

static void run_register_operation(struct program *program, struct cursor *code, unsigned operation, uint64_t number)
{
	struct register_rule rule = { .kind = RULE_UNKNOWN };
	if (operation == OFFSET_EXTENDED)
		rule = saved_at(program, take_number(program, code));
	else if (operation == SIGNED_OFFSET)
		rule = saved_at(program, take_signed(program, code));
	else if (operation == RESTORE_EXTENDED)
		rule = program->initial.registers[number % DWARF_REGISTER_COUNT];
	else if (operation == SAME_VALUE)
		rule.kind = RULE_UNCHANGED;
	else if (operation == IN_REGISTER)
		rule = (struct register_rule){ RULE_MOVED, (int64_t)take_number(program, code) };
	else if (operation == EXPRESSION || operation == VALUE_EXPRESSION)
		take_block(program, code);
	else if (operation != UNDEFINED)
		program->has_failed = true;
	set_rule(program, number, rule);
}

static void run_operation(struct program *program, struct cursor *code, unsigned operation)
{
	struct frame_rules *rules = &program->rules;
	switch (operation) {
	case NOP:
		break;
	case ADVANCE_1 ... ADVANCE_4:
		program->location += take_fixed(program, code, 1U << (operation - ADVANCE_1)) * program->code_factor;
		break;
	case ADVANCE ... OFFSET - 1:
		program->location += (operation - ADVANCE) * program->code_factor;
		break;
	case OFFSET ... RESTORE - 1:
		run_register_operation(program, code, OFFSET_EXTENDED, operation - OFFSET);
		break;
	case RESTORE ... UINT8_MAX:
		run_register_operation(program, code, RESTORE_EXTENDED, operation - RESTORE);
		break;
	case REMEMBER_STATE:
		program->has_failed |= program->remembered_count == MAX_REMEMBERED;
		program->remembered[program->remembered_count++ % MAX_REMEMBERED] = *rules;
		break;
	case RESTORE_STATE:
		program->has_failed |= !program->remembered_count;
		*rules = program->remembered[--program->remembered_count % MAX_REMEMBERED];
		break;
	case DEFINE_BASE:
		rules->base_register = take_number(program, code);
		rules->base_offset = (int64_t)take_number(program, code);
		break;
	case DEFINE_BASE_REGISTER:
		rules->base_register = take_number(program, code);
		break;
	case DEFINE_BASE_OFFSET:
		rules->base_offset = (int64_t)take_number(program, code);
		break;
	case BASE_EXPRESSION:
		take_block(program, code);
		rules->base_register = DWARF_REGISTER_COUNT;
		break;
	case TOGGLE_SIGNING:
		rules->is_signed = !rules->is_signed;
		break;
	default:
		run_register_operation(program, code, operation, take_number(program, code));
	}
}

static void run(struct program *program, struct cursor code)
{
	while (cursor_left(&code) && !program->has_failed && program->location <= program->place)
		run_operation(program, &code, take_fixed(program, &code, 1));
}

/* The cursor starts after the entry's length. */
static bool read_entry(const struct target *target, uint64_t address, uint8_t bytes[MAX_ENTRY_BYTES],
		       struct cursor *entry)
{
	uint32_t length;
	if (!target_read(target, address, &length, sizeof length) || length > MAX_ENTRY_BYTES)
		return false;
	*entry = cursor_over(bytes, length);
	return target_read(target, address + sizeof length, bytes, length);
}

/* Linkers give a function's start and length in four bytes each. Of the letters, only 'R' tells about that. */
static bool has_usual_encoding(struct program *program, const char *letters, struct cursor data)
{
	for (; *letters && *letters != 'R'; letters++) {
		unsigned encoding = *letters == 'P' || *letters == 'L' ? take_fixed(program, &data, 1) : 0;
		unsigned format = encoding & ENCODING_FORMAT;
		const uint8_t *personality;
		if (*letters == 'P')
			cursor_take(&data, format == ENCODING_SDATA4 || format == ENCODING_UDATA4 ? 4 : 8,
				    &personality);
	}
	return *letters && (take_fixed(program, &data, 1) & ENCODING_FORMAT) == ENCODING_SDATA4;
}

static bool run_common_entry(const struct target *target, uint64_t address, struct program *program)
{
	uint8_t bytes[MAX_ENTRY_BYTES];
	struct cursor entry;
	if (!read_entry(target, address, bytes, &entry) || take_fixed(program, &entry, 4) != 0 ||
	    !take_fixed(program, &entry, 1))
		return false;
	const char *letters = (const char *)entry.pos;
	const uint8_t *taken;
	if (!cursor_take(&entry, strnlen(letters, cursor_left(&entry)) + 1, &taken) || *letters != 'z')
		return false;
	program->code_factor = take_number(program, &entry);
	program->data_factor = take_signed(program, &entry);
	program->rules.return_register = take_number(program, &entry);
	if (!has_usual_encoding(program, letters, take_block(program, &entry)))
		return false;
	run(program, entry);
	program->initial = program->rules;
	return true;
}

/* Searches .eh_frame_hdr, in the only encoding that linkers write. */
static bool find_entry(const struct target *target, uint64_t table, uint64_t place, uint64_t *function, uint64_t *entry)
{
	struct {
		uint8_t version, frames_encoding, count_encoding, table_encoding;
		uint32_t frames, count;
	} header;
	if (!target_read(target, table, &header, sizeof header) || header.count_encoding != ENCODING_UDATA4 ||
	    header.table_encoding != ENCODING_DATAREL_SDATA4)
		return false;
	*entry = 0;
	for (uint64_t low = 0, high = header.count; low < high;) {
		uint64_t middle = (low + high) / 2;
		int32_t row[2];
		if (!target_read(target, table + sizeof header + middle * sizeof row, row, sizeof row))
			return false;
		if (table + row[0] > place) {
			high = middle;
			continue;
		}
		low = middle + 1;
		*function = table + row[0];
		*entry = table + row[1];
	}
	return *entry;
}

bool frame_rules_read(const struct target *target, const struct module *module, uint64_t place,
		      struct frame_rules *rules)
{
	struct program program = { .place = place };
	uint8_t bytes[MAX_ENTRY_BYTES];
	uint64_t address;
	struct cursor entry;
	if (!find_entry(target, module->image.unwind_header, place, &program.location, &address) ||
	    !read_entry(target, address, bytes, &entry))
		return false;
	uint64_t common_entry = address + sizeof(uint32_t) - take_fixed(&program, &entry, 4);
	take_fixed(&program, &entry, 4); /* The function's start, which the table has given. */
	if (place - program.location >= take_fixed(&program, &entry, 4) ||
	    !run_common_entry(target, common_entry, &program))
		return false;
	take_block(&program, &entry);
	run(&program, entry);
	*rules = program.rules;
	return !program.has_failed && rules->base_register < DWARF_REGISTER_COUNT &&
	       rules->return_register < DWARF_REGISTER_COUNT;
}
