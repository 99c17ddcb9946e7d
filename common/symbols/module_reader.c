#include "common/symbols/module_reader.h"

#include "common/base/names.h"
#include "common/symbols/debug_info.h"
#include "common/symbols/function_name.h"
#include "common/symbols/mini_debug_info.h"
#include "common/symbols/symbol_table.h"

struct module_reader {
	struct file_search search;
	struct symbol_table symbols;
	struct symbol_table private_symbols; /* From MiniDebugInfo, which leaves out the exported ones. */
	struct debug_info dwarf;             /* Zeroed if there is none. */
	struct error problem;
	struct frame_list answer; /* Owns its function names. */
	struct buffer aliases;
};

static bool has_section(const struct elf_file *file, const char *name)
{
	return file && elf_file_has_section(file, name);
}

static void read_mini_debug_info(struct module_reader *reader, const struct elf_file *binary)
{
	const struct elf_file *embedded = mini_debug_info_open(binary);
	if (embedded)
		symbol_table_init(&reader->private_symbols, embedded);
	else
		error_set(&reader->problem, "its .gnu_debugdata is damaged or too large, so some names are missing");
}

struct module_reader *module_reader_create(const struct symbolizer_options *options, const struct module_source *source,
					   bool with_dwarf)
{
	struct module_reader *reader = must_calloc(1, sizeof *reader);
	file_search_init(&reader->search, options, source);
	const struct elf_file *binary = file_search_binary(&reader->search), *debug = binary;
	if (binary)
		reader->search.refusal.text[0] = '\0';
	if (!has_section(binary, ".debug_info"))
		debug = file_search_debug(&reader->search, binary);
	if (!debug)
		reader->problem = reader->search.refusal;
	/* The vdso has a name but no file. */
	bool has_file = strchr(source->path, '/') || strcmp(source->path, UNKNOWN_PROGRAM_PATH) == 0;
	if (!binary && !debug && !reader->problem.text[0] && has_file)
		error_set(&reader->problem, "the file was not found");

	const struct elf_file *with_symbols = has_section(debug, ".symtab") || !binary ? debug : binary;
	if (with_symbols)
		symbol_table_init(&reader->symbols, with_symbols);
	if (!has_section(with_symbols, ".symtab") && has_section(binary, ".gnu_debugdata"))
		read_mini_debug_info(reader, binary);
	if (with_dwarf && has_section(debug, ".debug_info"))
		debug_info_init(&reader->dwarf, &reader->search, debug);
	return reader;
}

/* DWARF lacks the linkage name of a C++ function that is local to its file, and has a C library's internal name for a
 * public function. Otherwise it knows better, as the linker may have folded several functions into one. */
static const char *outermost_name(struct module_reader *reader, const char *in_dwarf, uint64_t address)
{
	if (in_dwarf && function_name_is_mangled(in_dwarf))
		return in_dwarf;
	const char *symbol =
		symbol_table_find(&reader->symbols, address) ?: symbol_table_find(&reader->private_symbols, address);
	if (symbol && (!in_dwarf || in_dwarf[0] == '_' || function_name_is_mangled(symbol)))
		return symbol;
	return in_dwarf;
}

struct source_frames module_reader_find(struct module_reader *reader, uint64_t address)
{
	__auto_type frames = &reader->answer.frames;
	while (frames->count)
		free((char *)frames->items[--frames->count].function);

	if (reader->dwarf.file)
		debug_info_find(&reader->dwarf, address, &reader->answer);
	if (!frames->count)
		*ARRAY_APPEND(frames) = (struct source_frame){ 0 };
	struct source_frame *outermost = &frames->items[frames->count - 1];
	outermost->function = outermost_name(reader, outermost->function, address);
	if (frames->count == 1 && !outermost->function && !outermost->file)
		frames->count = 0;
	/* C++ and Rust name their functions in one way, and looking would cost the sorting of a large table. */
	bool may_have_aliases = outermost->function && !function_name_is_mangled(outermost->function);

	for (struct source_frame *frame = frames->items; frame < frames->items + frames->count; frame++) {
		if (frame->function)
			frame->function = function_name_for_display(frame->function);
		if (frame->author == AUTHOR_PERSON && !(frame->function && name_is_memberwise(frame->function)))
			frame->author = AUTHOR_UNKNOWN;
	}
	reader->aliases.length = 0;
	if (may_have_aliases)
		symbol_table_list_aliases(&reader->symbols, address, outermost->function, &reader->aliases);
	return (struct source_frames){ frames->items, frames->count,
				       reader->aliases.length ? reader->aliases.bytes : NULL };
}

uint64_t module_reader_debug_bytes(const struct module_reader *reader)
{
	uint64_t total = 0;
	for (const struct debug_file *file = reader->dwarf.file; file; file = file->shared)
		for (int i = 0; i < DEBUG_SECTION_COUNT; i++)
			total += file->sections[i].size;
	return total;
}

const char *module_reader_problem(const struct module_reader *reader)
{
	if (reader->dwarf.damaged)
		return "its debug data is damaged, so some names and lines are missing";
	if (reader->dwarf.missing.text[0])
		return reader->dwarf.missing.text;
	return reader->problem.text[0] ? reader->problem.text : NULL;
}
