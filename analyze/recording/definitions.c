#include "analyze/recording/definitions.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/base/macros.h"
#include "common/format/file_format.h"

enum { OLDEST_KDE_VERSION = 2, QUOTE_BYTES = 60, PAGE_LIMIT_BYTES = 1 << 30, COMMAND_LIMIT_BYTES = 16 << 20 };
enum { DEPTH_LIMIT = UINT16_MAX, INLINE_LIMIT = 4096, REMARK_LIMIT_BYTES = 64 << 20 };

/* A parser gives NULL or the fault. */
static const char malformed[] = "a malformed record", bad_id[] = "an id out of range";

static void add_string(struct definitions *definitions, struct cursor text)
{
	*ARRAY_APPEND(&definitions->string_offsets) = definitions->string_bytes.length;
	buffer_append(&definitions->string_bytes, text.pos, cursor_left(&text));
	buffer_append(&definitions->string_bytes, "", 1);
}

void definitions_init(struct definitions *definitions)
{
	*definitions = (struct definitions){ .page_bytes = 4096 };
	add_string(definitions, cursor_over("", 0));
	*ARRAY_APPEND(&definitions->addresses) = (struct code_address){ 0 };
	*ARRAY_APPEND(&definitions->traces) = (struct trace_node){ 0 };
	*ARRAY_APPEND(&definitions->trace_depths) = 0;
}

void definitions_deinit(struct definitions *definitions)
{
	for (size_t i = 0; i < definitions->suppressions.count; i++)
		free(definitions->suppressions.items[i]);
	for (size_t i = 0; i < definitions->remarks.count; i++)
		free(definitions->remarks.items[i].text);
	buffer_deinit(&definitions->command);
	buffer_deinit(&definitions->string_bytes);
	free(definitions->string_offsets.items);
	free(definitions->locations.items);
	free(definitions->addresses.items);
	free(definitions->traces.items);
	free(definitions->trace_depths.items);
	free(definitions->kinds.items);
	free(definitions->modules.items);
	free(definitions->suppressions.items);
	free(definitions->remarks.items);
}

bool fail_record(struct error *err, const char *fault, struct cursor line)
{
	return fail(err, "damaged: %s in \"%.*s\"", fault, (int)MIN(cursor_left(&line), QUOTE_BYTES), line.pos);
}

static char *copy_remark(struct definitions *definitions, struct cursor text)
{
	definitions->remark_bytes += cursor_left(&text);
	return must_strndup((const char *)text.pos, cursor_left(&text));
}

static bool parse_version(struct definitions *definitions, struct cursor line, struct error *err)
{
	uint64_t tool, version;
	if (!cursor_skip(&line, "v") || !cursor_field(&line, &tool) || !cursor_field(&line, &version))
		return fail(err, "not a heaptrack recording");
	if (version < OLDEST_KDE_VERSION || version > KDE_FORMAT_VERSION)
		return fail(err, "it is in version %" PRIu64 " of KDE's format; versions 2 and 3 can be read", version);
	definitions->kde_version = version;
	return true;
}

/* Leaves the text of " LENGTH text". */
static bool skip_length(struct cursor *fields)
{
	struct cursor rest = *fields;
	uint64_t length;
	if (!cursor_field(&rest, &length) || (!cursor_skip(&rest, " ") && length) || length != cursor_left(&rest))
		return false;
	*fields = rest;
	return true;
}

static const char *parse_string(struct definitions *definitions, struct cursor fields)
{
	if (definitions->kde_version < KDE_FORMAT_VERSION ? !cursor_skip(&fields, " ") : !skip_length(&fields))
		return malformed;
	add_string(definitions, fields);
	return NULL;
}

static void make_relative(const struct definitions *definitions, struct code_address *code)
{
	for (size_t i = definitions->modules.count; i-- > 0 && !code->relative;) {
		const struct loaded_module *module = &definitions->modules.items[i];
		code->relative =
			module->path == code->module && code->address >= module->start && code->address < module->end;
		if (code->relative)
			code->address -= module->bias;
	}
}

static const char *parse_address(struct definitions *definitions, struct cursor fields)
{
	size_t strings = definitions->string_offsets.count;
	struct code_address code = { .first_location = definitions->locations.count };
	uint64_t module, function;
	if (!cursor_field(&fields, &code.address) || !cursor_field(&fields, &module))
		return malformed;
	if (module >= strings)
		return bad_id;
	code.module = module;
	bool named = true;
	for (; cursor_field(&fields, &function); code.location_count++) {
		uint64_t file = 0, line = 0;
		if (cursor_field(&fields, &file) && !cursor_field(&fields, &line))
			return malformed;
		if (function >= strings || file >= strings)
			return bad_id;
		if (code.location_count == INLINE_LIMIT)
			return "an address with more than 4,096 inlined frames";
		named &= function != 0;
		*ARRAY_APPEND(&definitions->locations) = (struct source_location){ function, file, line };
	}
	if (!named || !code.location_count)
		make_relative(definitions, &code);
	*ARRAY_APPEND(&definitions->addresses) = code;
	return NULL;
}

static const char *parse_trace(struct definitions *definitions, struct cursor fields)
{
	uint64_t address, parent;
	if (!cursor_field(&fields, &address) || !cursor_field(&fields, &parent))
		return malformed;
	if (address >= definitions->addresses.count || parent >= definitions->traces.count)
		return bad_id;
	size_t frames = MAX(definitions->addresses.items[address].location_count, 1);
	size_t depth = definitions->trace_depths.items[parent] + frames;
	if (depth > DEPTH_LIMIT)
		return "a stack of more than 65,535 frames";
	definitions->trace_frames += frames;
	*ARRAY_APPEND(&definitions->trace_depths) = depth;
	*ARRAY_APPEND(&definitions->traces) = (struct trace_node){ address, parent };
	return NULL;
}

static const char *parse_kind(struct definitions *definitions, struct cursor fields)
{
	uint64_t bytes, trace, thread = 0, weight = FILE_WEIGHT_UNIT;
	if (!cursor_field(&fields, &bytes) || !cursor_field(&fields, &trace))
		return malformed;
	uint64_t size = bytes;
	if (cursor_field(&fields, &thread) && cursor_field(&fields, &size) && !cursor_field(&fields, &weight))
		return malformed;
	if (trace >= definitions->traces.count || thread >= definitions->string_offsets.count)
		return bad_id;
	if (bytes > BLOCK_LIMIT_BYTES || size > BLOCK_LIMIT_BYTES || weight > BLOCK_LIMIT_BYTES)
		return "an impossible size";
	*ARRAY_APPEND(&definitions->kinds) = (struct allocation_kind){ bytes, size, weight, trace, thread };
	return NULL;
}

static const char *parse_module(struct definitions *definitions, struct cursor fields)
{
	struct loaded_module module;
	uint64_t path;
	if (!cursor_field(&fields, &path) || !cursor_field(&fields, &module.start) ||
	    !cursor_field(&fields, &module.end) || !cursor_field(&fields, &module.bias))
		return malformed;
	if (path >= definitions->string_offsets.count)
		return bad_id;
	module.path = path;
	*ARRAY_APPEND(&definitions->modules) = module;
	return NULL;
}

static const char *parse_suppression(struct definitions *definitions, struct cursor fields)
{
	if (!skip_length(&fields))
		cursor_skip(&fields, " ");
	*ARRAY_APPEND(&definitions->suppressions) = copy_remark(definitions, fields);
	return NULL;
}

static const char *parse_memory(struct definitions *definitions, struct cursor fields)
{
	definitions->inside_command = false;
	bool valid = cursor_field(&fields, &definitions->page_bytes) && definitions->page_bytes <= PAGE_LIMIT_BYTES;
	return valid ? NULL : malformed;
}

static const char *parse_command(struct definitions *definitions, struct cursor fields)
{
	cursor_skip(&fields, " ");
	definitions->command.length = 0;
	buffer_append(&definitions->command, fields.pos, cursor_left(&fields));
	definitions->inside_command = !definitions->format_version;
	return NULL;
}

static const char *parse_addition(struct definitions *definitions, struct cursor line)
{
	uint64_t parent;
	if (cursor_skip(&line, "#module"))
		return cursor_left(&line) && *line.pos == ' ' ? parse_module(definitions, line) : NULL;
	if (cursor_skip(&line, "#format "))
		return cursor_hex(&line, &definitions->format_version) ? NULL : malformed;
	if (cursor_skip(&line, "#sample "))
		return cursor_hex(&line, &definitions->sample_bytes) ? NULL : malformed;
	if (cursor_skip(&line, "#process ")) {
		bool valid = cursor_hex(&line, &definitions->pid) && cursor_field(&line, &parent) &&
			     cursor_field(&line, &definitions->started_unix_ms);
		return valid ? NULL : malformed;
	}
	bool missing = cursor_skip(&line, "#missing ");
	if (missing || cursor_skip(&line, "#note "))
		*ARRAY_APPEND(&definitions->remarks) = (struct remark){ copy_remark(definitions, line), missing };
	else if (cursor_skip(&line, "#raw") && !cursor_left(&line))
		definitions->raw = true;
	return NULL;
}

static const char *parse_record(struct definitions *definitions, struct cursor line)
{
	struct cursor fields = { line.pos + 1, line.end };
	switch (*line.pos) {
	case 's':
		return parse_string(definitions, fields);
	case 'i':
		return parse_address(definitions, fields);
	case 't':
		return parse_trace(definitions, fields);
	case 'a':
		return parse_kind(definitions, fields);
	case 'S':
		return parse_suppression(definitions, fields);
	case 'I':
		return parse_memory(definitions, fields);
	case 'X':
		return parse_command(definitions, fields);
	case 'A':
		definitions->attached = true;
		return NULL;
	case '#':
		return parse_addition(definitions, line);
	case 'v':
		return "the start of a second recording";
	default:
		return "an unknown record";
	}
}

/* Whether the line is a record that KDE writes after the command line, rather than more of that. */
static bool follows_command(struct cursor line)
{
	uint64_t number;
	if (cursor_left(&line) < 3 || !strchr("Isita", *line.pos++))
		return false;
	return cursor_field(&line, &number) && cursor_skip(&line, " ");
}

static bool exceeds_limits(const struct definitions *definitions)
{
	size_t most = definitions->string_offsets.count | definitions->locations.count | definitions->addresses.count |
		      definitions->trace_frames | definitions->kinds.count | definitions->modules.count;
	return most >= DEFINITION_LIMIT || definitions->string_bytes.length > UINT32_MAX ||
	       definitions->command.length > COMMAND_LIMIT_BYTES || definitions->remark_bytes > REMARK_LIMIT_BYTES ||
	       definitions->remarks.count + definitions->suppressions.count > UINT16_MAX;
}

bool definitions_parse(struct definitions *definitions, struct cursor line, struct error *err)
{
	if (!definitions->kde_version)
		return parse_version(definitions, line, err);
	if (exceeds_limits(definitions))
		return fail(err, "it defines more than can be read: 2^28 of a kind, 4 GiB of names, "
				 "or 65,535 notes of 64 MiB in all");
	if (definitions->inside_command && !follows_command(line)) {
		buffer_append(&definitions->command, " ", 1);
		buffer_append(&definitions->command, line.pos, cursor_left(&line));
		return true;
	}
	definitions->inside_command = false;
	if (!cursor_left(&line))
		return true;
	if (!definitions->format_version && (cursor_skip(&line, "x ") || cursor_skip(&line, "m ")))
		return fail(err, "it is a raw file of KDE heaptrack; pass it through KDE's heaptrack_interpret first");
	const char *fault = parse_record(definitions, line);
	if (fault)
		return fail_record(err, fault, line);
	if (definitions->format_version > FILE_FORMAT_VERSION)
		return fail(err, "it is in format version %" PRIu64 "; use a newer heaptrack to read it",
			    definitions->format_version);
	return true;
}
