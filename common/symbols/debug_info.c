#include "common/symbols/debug_info.h"

#include <string.h>

#include "common/symbols/debug_ranges.h"
#include "common/symbols/function_tree.h"
#include "common/symbols/line_table.h"

struct unit_code {
	struct line_table lines;
	struct function_tree functions;
};

void debug_info_init(struct debug_info *info, struct file_search *search, const struct elf_file *elf)
{
	*info = (struct debug_info){ .split_units = { .search = search, .elf = elf } };
	info->file = debug_file_create(elf, false, &info->damaged);
	debug_file_add_listed_units(info->file, &info->units, &info->listed_units);
	if (!elf_file_has_section(elf, ".gnu_debugaltlink"))
		return;
	const struct elf_file *shared = file_search_shared(search, elf);
	if (shared)
		info->file->shared = debug_file_create(shared, false, &info->damaged);
	else
		error_set(&info->missing, "the dwz file that %s refers to was not found", elf->path);
}

/* clang writes no .debug_aranges, and a program may mix its units with GCC's. */
static void add_unlisted_units(struct debug_info *info)
{
	info->unlisted_units_added = true;
	while (debug_file_walk(info->file))
		continue;
	for (size_t i = 0; i < info->file->unit_ends.count; i++) {
		uint64_t offset = i ? info->file->unit_ends.items[i - 1] : 0;
		struct debug_unit unit;
		if (pair_map_get(&info->listed_units, offset, 0) || !debug_unit_init(&unit, info->file, offset))
			continue;
		entry_add_ranges(&unit, unit.root, &info->units, offset);
		debug_unit_deinit(&unit);
	}
}

/* Where several units claim one copy of an inline function, the linker kept the first's. */
static struct debug_unit *find_unit(struct debug_info *info, uint64_t address)
{
	uint64_t offset;
	while (!range_index_lowest(&info->units, address, &offset)) {
		if (info->unlisted_units_added)
			return NULL;
		add_unlisted_units(info);
	}
	return debug_file_unit(info->file, offset);
}

static struct unit_code *code_of(struct debug_info *info, struct debug_unit *unit)
{
	if (unit->code)
		return unit->code;
	unit->code = must_calloc(1, sizeof *unit->code);
	line_table_init(&unit->code->lines, unit);
	struct debug_unit *split = unit->split_id ? split_units_open(&info->split_units, unit, &info->missing) : NULL;
	unit->code->functions.unit = split ? split : unit;
	return unit->code;
}

/* Go 1.19 gives an inlined call the line that it has in cgo's rewritten source, which is some lines too far down. That
 * hits C.malloc. The line table is right, and has a row for the call before those of the inlined function. */
static uint32_t line_of_cgo_call(struct line_table *lines, uint64_t address, struct source_frame call)
{
	uint32_t line = line_table_latest_in_file(lines, address, call.file);
	return line ? MIN(line, call.line) : call.line;
}

void debug_info_find(struct debug_info *info, uint64_t address, struct frame_list *out)
{
	struct debug_unit *unit = find_unit(info, address);
	if (!unit)
		return;
	struct unit_code *code = code_of(info, unit);
	struct source_frame frame = line_table_find(&code->lines, address);
	const struct function_scope *scope = function_tree_find(&code->functions, address);
	if (!scope && frame.file)
		*ARRAY_APPEND(&out->frames) = frame;
	for (; scope; scope = scope->caller) {
		struct scope_facts facts = function_tree_describe(&code->functions, scope);
		frame.function = facts.linkage_name ? facts.linkage_name : facts.name;
		frame.author = facts.author;
		*ARRAY_APPEND(&out->frames) = frame;
		frame.file = line_header_path(&code->lines.header, facts.call_file);
		frame.line = facts.call_line;
		if (frame.file && facts.name && strstr(facts.name, "._Cfunc_"))
			frame.line = line_of_cgo_call(&code->lines, address, frame);
	}
}
