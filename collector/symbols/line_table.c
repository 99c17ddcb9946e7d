#include "collector/symbols/line_table.h"

static void read_rows(struct line_table *table, struct debug_unit *unit, Dwarf_Line *lines, size_t count)
{
	size_t first = 0;
	for (size_t i = 0; i < count; i++) {
		Dwarf_Addr address;
		Dwarf_Unsigned file, line;
		Dwarf_Bool last;
		if (!debug_unit_check(unit, dwarf_lineaddr(lines[i], &address, &unit->error)) ||
		    !debug_unit_check(unit, dwarf_line_srcfileno(lines[i], &file, &unit->error)) ||
		    !debug_unit_check(unit, dwarf_lineno(lines[i], &line, &unit->error)) ||
		    !debug_unit_check(unit, dwarf_lineendsequence(lines[i], &last, &unit->error)))
			return;
		*ARRAY_APPEND(&table->rows) = (struct line_row){ address, file, line };
		if (last) {
			range_index_add(&table->sequences, table->rows.items[first].address, address,
					(i - first) << 32 | first);
			first = i + 1;
		}
	}
}

void line_table_init(struct line_table *table, struct debug_unit *unit)
{
	*table = (struct line_table){ 0 };
	uint64_t offset;
	struct cursor body;
	unsigned offset_bytes;
	if (!entry_number(unit, unit->root, DW_AT_stmt_list, &offset))
		return;
	if (!section_unit(&unit->file->sections[DEBUG_LINE], offset, &body, &offset_bytes)) {
		debug_unit_fail(unit);
		return;
	}
	Dwarf_Unsigned version;
	Dwarf_Small tables;
	Dwarf_Line_Context context;
	if (!debug_unit_check(unit, dwarf_srclines_b(unit->root, &version, &tables, &context, &unit->error)))
		return;
	Dwarf_Line *lines;
	Dwarf_Signed count;
	if (debug_unit_check(unit, dwarf_srclines_from_linecontext(context, &lines, &count, &unit->error)))
		read_rows(table, unit, lines, count);
	dwarf_srclines_dealloc_b(context);
	if (debug_unit_check(unit, dwarf_srcfiles(unit->root, &table->files, &count, &unit->error)))
		table->file_count = count;
	table->first_file = version < 5;
}

const char *line_table_file(struct line_table *table, uint64_t number)
{
	return number - table->first_file < table->file_count ? table->files[number - table->first_file] : NULL;
}

struct source_frame line_table_find(struct line_table *table, uint64_t address)
{
	uint64_t sequence;
	if (!range_index_lowest(&table->sequences, address, &sequence))
		return (struct source_frame){ 0 };
	const struct line_row *rows = table->rows.items + (uint32_t)sequence;
	size_t low = 0, high = sequence >> 32;
	while (high - low > 1) {
		size_t middle = low + (high - low) / 2;
		if (rows[middle].address <= address)
			low = middle;
		else
			high = middle;
	}
	return (struct source_frame){ .file = line_table_file(table, rows[low].file), .line = rows[low].line };
}
