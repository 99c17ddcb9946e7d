#include "common/symbols/line_table.h"

#include <string.h>

static const struct line_row sequence_start = { .file = 1, .line = 1 };

struct line_machine {
	struct line_table *table;
	struct cursor program;
	struct line_row row;
	size_t first_row; /* Of the current sequence. */
};

static void add_row(struct line_machine *machine)
{
	__auto_type rows = &machine->table->rows;
	/* Of the rows at one address, only the last describes an instruction. */
	if (rows->count > machine->first_row && rows->items[rows->count - 1].address == machine->row.address)
		rows->count--;
	*ARRAY_APPEND(rows) = machine->row;
}

static void end_sequence(struct line_machine *machine)
{
	struct line_table *table = machine->table;
	size_t first = machine->first_row, count = table->rows.count - first;
	if (count)
		range_index_add(&table->sequences, table->rows.items[first].address, machine->row.address,
				count << 32 | first);
	machine->first_row = table->rows.count;
	machine->row = sequence_start;
}

static bool run_extended(struct line_machine *machine)
{
	uint64_t length;
	const uint8_t *bytes;
	if (!cursor_varint(&machine->program, &length) || !length || !cursor_take(&machine->program, length, &bytes))
		return false;
	struct cursor operand = cursor_over(bytes + 1, length - 1);
	if (bytes[0] == DW_LNE_end_sequence)
		end_sequence(machine);
	return bytes[0] != DW_LNE_set_address || cursor_number(&operand, 8, &machine->row.address);
}

static bool advance_line(struct line_machine *machine)
{
	const uint8_t *start = machine->program.pos;
	uint64_t step;
	if (!cursor_varint(&machine->program, &step))
		return false;
	size_t bits = 7 * (machine->program.pos - start);
	if (bits < 64 && step >> (bits - 1))
		step |= UINT64_MAX << bits;
	machine->row.line += step;
	return true;
}

static bool run_standard(struct line_machine *machine, uint8_t opcode)
{
	const struct line_header *header = &machine->table->header;
	uint64_t operand = 0;
	if (opcode == DW_LNS_advance_line)
		return advance_line(machine);
	if (opcode == DW_LNS_fixed_advance_pc) {
		bool whole = cursor_number(&machine->program, 2, &operand);
		machine->row.address += operand;
		return whole;
	}
	for (unsigned i = 0; i < header->operand_counts[opcode - 1]; i++)
		if (!cursor_varint(&machine->program, &operand))
			return false;
	if (opcode == DW_LNS_copy)
		add_row(machine);
	else if (opcode == DW_LNS_set_file)
		machine->row.file = operand;
	else if (opcode == DW_LNS_advance_pc)
		machine->row.address += operand * header->address_step;
	else if (opcode == DW_LNS_const_add_pc)
		machine->row.address += (UINT8_MAX - header->first_special) / header->line_range * header->address_step;
	return true;
}

static bool run_program(struct line_table *table)
{
	const struct line_header *header = &table->header;
	struct line_machine machine = { .table = table, .program = header->program, .row = sequence_start };
	for (uint8_t opcode; cursor_copy(&machine.program, 1, &opcode);) {
		if (opcode >= header->first_special) {
			int special = opcode - header->first_special;
			machine.row.address += special / header->line_range * header->address_step;
			machine.row.line += header->line_base + special % header->line_range;
			add_row(&machine);
		} else if (opcode ? !run_standard(&machine, opcode) : !run_extended(&machine)) {
			return false;
		}
	}
	return machine.first_row == table->rows.count;
}

void line_table_init(struct line_table *table, struct debug_unit *unit)
{
	*table = (struct line_table){ 0 };
	uint64_t offset;
	if (!entry_number(unit, unit->root, DW_AT_stmt_list, &offset))
		return;
	if (!line_header_read(&table->header, unit, offset) || !run_program(table)) {
		range_index_deinit(&table->sequences);
		debug_unit_fail(unit);
	}
}

/* NULL if the address has none. `first` is set to the first row of its sequence. */
static const struct line_row *find_row(struct line_table *table, uint64_t address, const struct line_row **first)
{
	uint64_t sequence;
	if (!range_index_lowest(&table->sequences, address, &sequence))
		return NULL;
	const struct line_row *rows = *first = table->rows.items + (uint32_t)sequence;
	size_t low = 0, high = sequence >> 32;
	while (high - low > 1) {
		size_t middle = low + (high - low) / 2;
		if (rows[middle].address <= address)
			low = middle;
		else
			high = middle;
	}
	return &rows[low];
}

struct source_frame line_table_find(struct line_table *table, uint64_t address)
{
	const struct line_row *first, *row = find_row(table, address, &first);
	if (!row)
		return (struct source_frame){ 0 };
	return (struct source_frame){ .file = line_header_path(&table->header, row->file), .line = row->line };
}

uint32_t line_table_latest_in_file(struct line_table *table, uint64_t address, const char *file)
{
	const struct line_row *first;
	for (const struct line_row *row = find_row(table, address, &first); row; row = row == first ? NULL : row - 1)
		if (strcmp(line_header_path(&table->header, row->file) ?: "", file) == 0)
			return row->line;
	return 0;
}
