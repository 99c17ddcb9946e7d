#include "analyze/interpret/renamer.h"

#include "common/base/cleanup.h"
#include "common/base/escape.h"
#include "common/format/record_reader.h"
#include "common/format/record_writer.h"

#define CHANGED_MEANWHILE "it changed while it was being read"

enum { MODULE_LIMIT = 1 << 20 };

struct renamer {
	struct symbolizer *symbolizer;
	struct interpret_summary *summary;

	struct record_reader old;
	ARRAY(struct symbol_module *) symbols; /* For each of the old modules. */

	struct string_table new_strings;
	ARRAY(struct source_frame) old_frames;
	ARRAY(struct source_location) new_locations;
	struct pair_map noted_modules, written_aliases;
	bool has_new_aliases; /* For the latest address, so that its old ones are dropped. */
	char *old_note;       /* About the module of the next address. */
};

struct renamer *renamer_create(struct symbolizer *symbolizer, struct interpret_summary *summary)
{
	struct renamer *renamer = must_calloc(1, sizeof *renamer);
	renamer->symbolizer = symbolizer;
	renamer->summary = summary;
	record_reader_init(&renamer->old);
	return renamer;
}

void renamer_destroy(struct renamer *renamer)
{
	record_reader_deinit(&renamer->old);
	string_table_deinit(&renamer->new_strings);
	pair_map_deinit(&renamer->noted_modules);
	pair_map_deinit(&renamer->written_aliases);
	free(renamer->old_note);
	free(renamer->symbols.items);
	free(renamer->old_frames.items);
	free(renamer->new_locations.items);
	free(renamer);
}

/* NULL for the id 0. */
static const char *old_string(const struct renamer *renamer, uint32_t id)
{
	return id ? record_reader_string(&renamer->old, id) : NULL;
}

bool renamer_survey(struct renamer *renamer, const struct record *record, struct error *err)
{
	struct record_reader *old = &renamer->old;
	if (!old->format_version && record->tag != (old->kde_version ? TAG_FORMAT : TAG_VERSION))
		return fail(err, NOT_OUR_RECORDING);
	if (record->tag == TAG_FORMAT && record->numbers[0] > FILE_FORMAT_VERSION)
		return fail(err, "it has a newer format: use a newer heaptrack");
	if (!record_reader_take(old, record, err))
		return false;
	if (old->inside_command)
		return fail(err, NOT_OUR_RECORDING);
	if (record->tag == TAG_MODULE) {
		if (old->modules.count > MODULE_LIMIT)
			return fail(err, "it defines more than 2^20 modules");
		const struct loaded_module *module = &old->modules.items[old->modules.count - 1];
		struct module_source source = { record_reader_string(old, module->path), module->build_id,
						module->build_id_bytes, -1, -1 };
		*ARRAY_APPEND(&renamer->symbols) = symbolizer_add_module(renamer->symbolizer, &source);
	} else if (record->tag == TAG_ADDRESS) {
		const struct code_address *code = &old->addresses.items[old->addresses.count - 1];
		if (code->loaded_module)
			symbolizer_prefetch(renamer->symbolizer, renamer->symbols.items[code->loaded_module - 1],
					    record_reader_offset(old, code));
	}
	return true;
}

/* Strings are numbered afresh, each where it is first used. */
static uint32_t renumber(struct renamer *renamer, uint32_t old_id, struct buffer *out)
{
	return record_write_string(out, &renamer->new_strings, old_string(renamer, old_id));
}

static struct source_frames old_frames_of(struct renamer *renamer, const struct code_address *code)
{
	renamer->old_frames.count = 0;
	for (uint32_t i = 0; i < code->location_count; i++) {
		const struct source_location *at = &renamer->old.locations.items[code->first_location + i];
		*ARRAY_APPEND(&renamer->old_frames) =
			(struct source_frame){ old_string(renamer, at->function), old_string(renamer, at->file),
					       at->line, at->author };
	}
	return (struct source_frames){ renamer->old_frames.items, renamer->old_frames.count, NULL };
}

static size_t count_facts(struct source_frames frames)
{
	size_t facts = 0;
	for (size_t i = 0; i < frames.count; i++)
		facts += (frames.items[i].function != NULL) + (frames.items[i].file != NULL);
	return facts;
}

static bool is_better(struct source_frames found, struct source_frames old, bool has_build_id)
{
	if (count_facts(found) <= count_facts(old))
		return false;
	const char *old_name = old.count ? old.items[old.count - 1].function : NULL;
	const char *name = found.items[found.count - 1].function;
	/* A file without a build id may have been rebuilt since, and then the old name is the right one. */
	return has_build_id || !old_name || (name && strcmp(name, old_name) == 0);
}

/* NULL when all have been written. */
static const struct code_address *next_address(const struct renamer *renamer)
{
	size_t id = renamer->summary->addresses + 1;
	return id < renamer->old.addresses.count ? &renamer->old.addresses.items[id] : NULL;
}

/* A recording notes a module's problem just before the first address that met it. Such a note is held back until it is
 * known whether the problem remains. */
static bool hold_module_note(struct renamer *renamer, struct cursor text)
{
	const struct code_address *code = next_address(renamer);
	struct cursor rest = text;
	if (renamer->old_note || !code || !code->loaded_module ||
	    !cursor_skip(&rest, record_reader_string(&renamer->old, code->module)) || !cursor_skip(&rest, ": "))
		return false;
	renamer->old_note = must_strndup((const char *)text.pos, cursor_left(&text));
	return true;
}

/* "PATH: problem", or NULL if the module was read in full. The caller frees it. */
static char *describe_problem(const struct renamer *renamer, size_t module)
{
	const char *problem = symbolizer_module_problem(renamer->symbolizer, renamer->symbols.items[module]);
	const char *path = record_reader_string(&renamer->old, renamer->old.modules.items[module].path);
	return problem ? must_format("%s: %s", path, problem) : NULL;
}

/* Chooses between an address's old names and those found now, and writes the note that explains the chosen ones. */
static struct source_frames choose_frames(struct renamer *renamer, const struct code_address *code, struct buffer *out)
{
	struct source_frames old = old_frames_of(renamer, code);
	if (!code->loaded_module)
		return old;
	size_t module = code->loaded_module - 1;
	struct source_frames found = symbolizer_resolve(renamer->symbolizer, renamer->symbols.items[module],
							record_reader_offset(&renamer->old, code));
	bool better = is_better(found, old, renamer->old.modules.items[module].build_id_bytes);
	AUTO_FREE char *old_note = TAKE(renamer->old_note);
	if (!pair_map_get(&renamer->noted_modules, code->module, 0)) {
		AUTO_FREE char *note = old.count && !better ? TAKE(old_note) : describe_problem(renamer, module);
		if (note) {
			pair_map_set(&renamer->noted_modules, code->module, 0, 1);
			record_write_text(out, TAG_NOTE, note, strlen(note));
		}
	}
	return better ? found : old;
}

static void rewrite_address(struct renamer *renamer, const struct code_address *code, struct buffer *out)
{
	uint32_t module = renumber(renamer, code->module, out);
	struct source_frames frames = choose_frames(renamer, code, out);
	renamer->summary->addresses++;
	renamer->summary->named += frames.count && frames.items[frames.count - 1].function;
	renamer->new_locations.count = 0;
	for (size_t i = 0; i < frames.count; i++) {
		struct source_location *location = ARRAY_APPEND(&renamer->new_locations);
		location->function = record_write_string(out, &renamer->new_strings, frames.items[i].function);
		location->file = record_write_string(out, &renamer->new_strings, frames.items[i].file);
		location->line = frames.items[i].line;
		location->author = frames.items[i].author;
	}
	record_write_address(out, code->address, module, renamer->new_locations.items, frames.count);
	renamer->has_new_aliases = frames.aliases != NULL;
	if (frames.aliases && !pair_map_get(&renamer->written_aliases, (uintptr_t)frames.aliases, 0)) {
		pair_map_set(&renamer->written_aliases, (uintptr_t)frames.aliases, 0, 1);
		record_write_aliases(out, frames.aliases);
	}
}

bool renamer_rewrite(struct renamer *renamer, const struct record *record, struct buffer *out, struct error *err)
{
	if (record->tag == TAG_STRING || record->tag == TAG_RAW || record->tag == TAG_AUTHOR ||
	    (record->tag == TAG_ALIAS && renamer->has_new_aliases) ||
	    (record->tag == TAG_NOTE && hold_module_note(renamer, record_text(record))))
		return true;
	if (record->tag == TAG_ADDRESS) {
		if (!next_address(renamer))
			return fail(err, CHANGED_MEANWHILE);
		rewrite_address(renamer, next_address(renamer), out);
		return true;
	}
	struct record copy = *record;
	uint64_t *string_id = record->tag == TAG_MODULE            ? &copy.numbers[0]
			      : record->tag == TAG_ALLOCATION_INFO ? &copy.numbers[2]
								   : NULL;
	if (string_id) {
		if (*string_id >= renamer->old.string_offsets.count)
			return fail(err, CHANGED_MEANWHILE);
		*string_id = renumber(renamer, *string_id, out);
		record_write(out, copy.tag, copy.numbers, copy.count);
		out->length--;
	}
	struct cursor unchanged = string_id ? record->rest : record->line;
	buffer_append(out, unchanged.pos, cursor_left(&unchanged));
	buffer_append(out, "\n", 1);
	return true;
}

void renamer_summarize(struct renamer *renamer)
{
	AUTO(string_table_deinit) struct string_table listed = { 0 };
	for (size_t i = 0; i < renamer->symbols.count; i++) {
		AUTO_FREE char *line = describe_problem(renamer, i);
		size_t known = listed.strings.count;
		if (line && string_table_intern(&listed, line, strlen(line)) > known) {
			AUTO_FREE char *safe = escape_for_terminal(line);
			buffer_printf(&renamer->summary->problems, "  %s\n", safe);
		}
	}
}
