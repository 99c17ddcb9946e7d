#include "collector/interpret/renamer.h"

#include <inttypes.h>

#include "collector/output/definitions.h"
#include "common/base/cleanup.h"
#include "common/base/escape.h"
#include "common/base/macros.h"
#include "common/base/string_table.h"
#include "common/format/file_format.h"

struct loaded_module {
	uint64_t start, end, bias;
	uint32_t path, earlier; /* A string id, and the position plus 1 of the previous module with that path. */
	struct symbol_module *symbols;
	bool has_build_id;
};

struct native_address {
	uint32_t module; /* A position plus 1, or 0 for an address in no file. */
	uint64_t offset;
};

struct renamer {
	struct symbolizer *symbolizer;
	struct interpret_summary *summary;

	struct string_table old_texts;
	ARRAY(uint32_t) old_strings; /* By the input's id less 1, to `old_texts`. */
	ARRAY(struct loaded_module) modules;
	struct pair_map latest_modules; /* By path. */
	ARRAY(struct native_address) addresses;

	struct string_table new_strings;
	size_t addresses_written;
	ARRAY(struct source_frame) old_frames;
	struct buffer record;
	struct pair_map noted_modules;
	char *old_note; /* About the module of the next address. */
};

struct renamer *renamer_create(struct symbolizer *symbolizer, struct interpret_summary *summary)
{
	struct renamer *renamer = must_calloc(1, sizeof *renamer);
	renamer->symbolizer = symbolizer;
	renamer->summary = summary;
	return renamer;
}

void renamer_destroy(struct renamer *renamer)
{
	string_table_deinit(&renamer->old_texts);
	string_table_deinit(&renamer->new_strings);
	pair_map_deinit(&renamer->latest_modules);
	pair_map_deinit(&renamer->noted_modules);
	buffer_deinit(&renamer->record);
	free(renamer->old_note);
	free(renamer->old_strings.items);
	free(renamer->modules.items);
	free(renamer->addresses.items);
	free(renamer->old_frames.items);
	free(renamer);
}

/* Gives an id in `old_texts`, or 0 for none. */
static bool read_string_id(const struct renamer *renamer, struct cursor *line, uint32_t *text)
{
	uint64_t id;
	if (!cursor_field(line, &id) || id > renamer->old_strings.count)
		return false;
	*text = id ? renamer->old_strings.items[id - 1] : 0;
	return true;
}

static bool read_string(const struct renamer *renamer, struct cursor *line, const char **text)
{
	uint32_t id;
	if (!read_string_id(renamer, line, &id))
		return false;
	*text = id ? string_table_text(&renamer->old_texts, id) : NULL;
	return true;
}

static bool is_record(struct cursor *line, const char *kind)
{
	struct cursor rest = *line;
	if (!cursor_skip(&rest, kind) || (cursor_left(&rest) && *rest.pos != ' '))
		return false;
	*line = rest;
	return true;
}

static bool survey_string(struct renamer *renamer, struct cursor line)
{
	uint64_t length;
	if (!cursor_field(&line, &length) || !cursor_skip(&line, " ") || length != cursor_left(&line))
		return false;
	*ARRAY_APPEND(&renamer->old_strings) = string_table_intern(&renamer->old_texts, (const char *)line.pos, length);
	return true;
}

static size_t read_build_id(struct cursor line, uint8_t build_id[BUILD_ID_MAX_BYTES])
{
	size_t count = 0;
	for (const uint8_t *digits; count < BUILD_ID_MAX_BYTES && cursor_take(&line, 2, &digits); count++) {
		struct cursor pair = cursor_over(digits, 2);
		uint64_t byte;
		if (!cursor_hex(&pair, &byte) || cursor_left(&pair))
			break;
		build_id[count] = byte;
	}
	return count;
}

static bool survey_module(struct renamer *renamer, struct cursor line)
{
	struct loaded_module module;
	if (!read_string_id(renamer, &line, &module.path) || !cursor_field(&line, &module.start) ||
	    !cursor_field(&line, &module.end) || !cursor_field(&line, &module.bias) || !cursor_skip(&line, " "))
		return false;
	uint8_t build_id[BUILD_ID_MAX_BYTES];
	struct module_source source = { string_table_text(&renamer->old_texts, module.path), build_id,
					read_build_id(line, build_id), -1, -1 };
	module.symbols = symbolizer_add_module(renamer->symbolizer, &source);
	module.has_build_id = source.build_id_bytes;
	module.earlier = pair_map_get(&renamer->latest_modules, module.path, 0);
	*ARRAY_APPEND(&renamer->modules) = module;
	pair_map_set(&renamer->latest_modules, module.path, 0, renamer->modules.count);
	return true;
}

static bool survey_address(struct renamer *renamer, struct cursor line)
{
	uint64_t address;
	uint32_t path;
	if (!cursor_field(&line, &address) || !read_string_id(renamer, &line, &path))
		return false;
	struct native_address *found = ARRAY_APPEND(&renamer->addresses);
	*found = (struct native_address){ .module = pair_map_get(&renamer->latest_modules, path, 0) };
	while (found->module) {
		const struct loaded_module *module = &renamer->modules.items[found->module - 1];
		if (address >= module->start && address < module->end) {
			found->offset = address - module->bias;
			symbolizer_prefetch(renamer->symbolizer, module->symbols, found->offset);
			break;
		}
		found->module = module->earlier;
	}
	return true;
}

bool renamer_survey(struct renamer *renamer, struct cursor line, struct error *err)
{
	enum { DEFINITION_LIMIT = 1 << 28, MODULE_LIMIT = 1 << 20 };
	if (MAX(renamer->old_strings.count, renamer->addresses.count) >= DEFINITION_LIMIT ||
	    renamer->modules.count > MODULE_LIMIT)
		return fail(err, "it defines more than can be read: 2^28 names or addresses, or 2^20 modules");
	if (is_record(&line, "s"))
		return survey_string(renamer, line) || fail(err, "a string record is damaged");
	if (is_record(&line, "#module"))
		return survey_module(renamer, line) || fail(err, "a module record is damaged");
	if (is_record(&line, "i"))
		return survey_address(renamer, line) || fail(err, "an address record is damaged");
	return true;
}

/* Adds the string's id to the current record, defining it in `out` first if it is new. */
static void put_string(struct renamer *renamer, const char *text, struct buffer *out)
{
	size_t length = text ? strnlen(text, FILE_STRING_LIMIT_BYTES) : 0, known = renamer->new_strings.strings.count;
	uint32_t id = text ? string_table_intern(&renamer->new_strings, text, length) : 0;
	if (id > known) {
		buffer_printf(out, "s %zx", length);
		append_text_record(out, " ", text, length);
	}
	buffer_printf(&renamer->record, " %x", id);
}

static bool copy_string_field(struct renamer *renamer, struct cursor *line, struct buffer *out)
{
	const char *text;
	if (!read_string(renamer, line, &text))
		return false;
	put_string(renamer, text, out);
	return true;
}

static bool copy_number_field(struct renamer *renamer, struct cursor *line)
{
	const uint8_t *start = line->pos;
	uint64_t number;
	if (!cursor_field(line, &number))
		return false;
	buffer_append(&renamer->record, start, line->pos - start);
	return true;
}

static bool read_old_frames(struct renamer *renamer, struct cursor *line, struct source_frames *frames)
{
	renamer->old_frames.count = 0;
	while (cursor_left(line)) {
		struct source_frame frame = { 0 };
		uint64_t number = 0;
		if (!read_string(renamer, line, &frame.function) ||
		    (cursor_left(line) && !(read_string(renamer, line, &frame.file) && cursor_field(line, &number))))
			return false;
		frame.line = number;
		*ARRAY_APPEND(&renamer->old_frames) = frame;
	}
	*frames = (struct source_frames){ renamer->old_frames.items, renamer->old_frames.count };
	return true;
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
	/* Without a build id the file may have been rebuilt since, and then the name from that time is the right one.
	 */
	return has_build_id || !old_name || (name && strcmp(name, old_name) == 0);
}

/* A recording notes a module's problem just before the address that met it. */
static bool hold_module_note(struct renamer *renamer, struct cursor line)
{
	if (renamer->old_note || renamer->addresses_written == renamer->addresses.count)
		return false;
	uint32_t module = renamer->addresses.items[renamer->addresses_written].module;
	struct cursor rest = line;
	if (!module || !cursor_skip(&rest, "#note ") ||
	    !cursor_skip(&rest, string_table_text(&renamer->old_texts, renamer->modules.items[module - 1].path)) ||
	    !cursor_skip(&rest, ": "))
		return false;
	renamer->old_note = must_strndup((const char *)line.pos, cursor_left(&line));
	return true;
}

/* The note that stands is the one that explains the names which were kept. */
static void put_module_note(struct renamer *renamer, const struct loaded_module *module, bool old_names_kept,
			    struct buffer *out)
{
	AUTO_FREE char *old_note = TAKE(renamer->old_note);
	const char *problem = symbolizer_module_problem(renamer->symbolizer, module->symbols);
	if (pair_map_get(&renamer->noted_modules, module->path, 0) || !(old_names_kept ? old_note : problem))
		return;
	pair_map_set(&renamer->noted_modules, module->path, 0, 1);
	AUTO_FREE char *note =
		old_names_kept
			? TAKE(old_note)
			: must_format("#note %s: %s", string_table_text(&renamer->old_texts, module->path), problem);
	append_text_record(out, "", note, strlen(note));
}

static bool rewrite_address(struct renamer *renamer, struct cursor *line, struct buffer *out)
{
	struct source_frames frames;
	if (renamer->addresses_written == renamer->addresses.count || !copy_number_field(renamer, line) ||
	    !copy_string_field(renamer, line, out) || !read_old_frames(renamer, line, &frames))
		return false;
	struct native_address address = renamer->addresses.items[renamer->addresses_written++];
	if (address.module) {
		const struct loaded_module *module = &renamer->modules.items[address.module - 1];
		struct source_frames found = symbolizer_resolve(renamer->symbolizer, module->symbols, address.offset);
		bool better = is_better(found, frames, module->has_build_id);
		put_module_note(renamer, module, frames.count && !better, out);
		if (better)
			frames = found;
	}
	renamer->summary->addresses++;
	renamer->summary->named += frames.count && frames.items[frames.count - 1].function;
	for (size_t i = 0; i < frames.count; i++) {
		put_string(renamer, frames.items[i].function, out);
		if (frames.count > 1 || frames.items[i].file) {
			put_string(renamer, frames.items[i].file, out);
			buffer_printf(&renamer->record, " %" PRIx32, frames.items[i].line);
		}
	}
	return true;
}

static bool rewrite_kind(struct renamer *renamer, struct cursor *line, struct buffer *out)
{
	enum { FIELDS_BEFORE_THREAD = 2 };
	for (int i = 0; i < FIELDS_BEFORE_THREAD; i++)
		if (!copy_number_field(renamer, line))
			return false;
	return !cursor_left(line) || copy_string_field(renamer, line, out);
}

bool renamer_rewrite(struct renamer *renamer, struct cursor line, struct buffer *out, struct error *err)
{
	static const struct {
		const char *kind;
		bool (*rewrite)(struct renamer *renamer, struct cursor *line, struct buffer *out);
	} with_strings[] = { { "i", rewrite_address }, { "a", rewrite_kind }, { "#module", copy_string_field } };

	/* Strings are numbered afresh, each where it is first used. */
	if (is_record(&line, "s") || is_record(&line, "#raw") || hold_module_note(renamer, line))
		return true;
	for (size_t i = 0; i < ARRAY_LENGTH(with_strings); i++) {
		if (!is_record(&line, with_strings[i].kind))
			continue;
		renamer->record.length = 0;
		buffer_printf(&renamer->record, "%s", with_strings[i].kind);
		if (!with_strings[i].rewrite(renamer, &line, out))
			return fail(err, "one of its '%s' records is damaged", with_strings[i].kind);
		buffer_append(out, renamer->record.bytes, renamer->record.length);
		break;
	}
	buffer_append(out, line.pos, cursor_left(&line));
	buffer_append(out, "\n", 1);
	return true;
}

void renamer_summarize(struct renamer *renamer)
{
	AUTO(string_table_deinit) struct string_table listed = { 0 };
	for (size_t i = 0; i < renamer->modules.count; i++) {
		const struct loaded_module *module = &renamer->modules.items[i];
		const char *problem = symbolizer_module_problem(renamer->symbolizer, module->symbols);
		if (!problem)
			continue;
		AUTO_FREE char *line =
			must_format("%s: %s", string_table_text(&renamer->old_texts, module->path), problem);
		size_t known = listed.strings.count;
		if (string_table_intern(&listed, line, strlen(line)) > known) {
			AUTO_FREE char *safe = escape_for_terminal(line);
			buffer_printf(&renamer->summary->problems, "  %s\n", safe);
		}
	}
}
