#include "analyze/load/importer.h"

#include <inttypes.h>
#include <string.h>

#include "analyze/load/file_scan.h"
#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/format/file_format.h"
#include "common/symbols/function_name.h"

/* _start, __libc_start_main and __libc_start_call_main, with one to spare. */
enum { START_UP_DEPTH = 4 };

void importer_deinit(struct importer *importer)
{
	free(importer->frames_of_address.items);
	free(importer->inlined_frames.items);
	free(importer->string_ids.items);
	free(importer->path.items);
	late_names_deinit(&importer->late_names);
	*importer = (struct importer){ 0 };
}

void importer_drop_traces(struct importer *importer)
{
	struct importer kept = { importer->profile, importer->records, .name = importer->name, .root = importer->root };
	importer_deinit(importer);
	*importer = kept;
}

/* KDE's files lack load addresses, so an offset is not known there. */
static char *name_by_address(const struct record_reader *records, const struct code_address *code, const char *module)
{
	if (!*module)
		return must_format("0x%" PRIx64, code->address);
	return must_format("%s%c0x%" PRIx64, path_base_name(module), code->loaded_module ? '+' : '@',
			   record_reader_offset(records, code));
}

const char *importer_program(struct profile *profile, const struct record_reader *records)
{
	for (size_t i = records->modules.count; i-- > 0;) {
		const char *path = record_reader_string(records, records->modules.items[i].path);
		if (*path == '/' && !module_is_shared_library(path))
			return profile_intern(profile, path, strlen(path));
	}
	const char *command = records->command.length ? records->command.bytes : "";
	const char *space = memchr(command, ' ', records->command.length);
	return profile_intern(profile, command, space ? (size_t)(space - command) : records->command.length);
}

/* Tells the profile of the modules that were defined since the last call, and which of them is the program. */
static void import_modules(struct importer *importer)
{
	const struct record_reader *records = importer->records;
	struct profile *profile = importer->profile;
	if (!importer->program || importer->module_count < records->modules.count)
		importer->program = importer_program(profile, records);
	for (; importer->module_count < records->modules.count; importer->module_count++) {
		const struct loaded_module *module = &records->modules.items[importer->module_count];
		const char *path = record_reader_string(records, module->path);
		AUTO_FREE char *id = must_format_hex(module->build_id, module->build_id_bytes);
		struct module_file file = { profile_intern(profile, path, strlen(path)),
					    profile_intern(profile, id, strlen(id)), records->started_unix_ms };
		profile_add_module(profile, file);
	}
	profile->program = importer->program;
}

/* Many addresses share a file or a function, whose long name is then hashed only once. */
static uint32_t import_string(struct importer *importer, uint32_t id)
{
	ARRAY_EXTEND(&importer->string_ids, (size_t)id + 1);
	uint32_t *known = &importer->string_ids.items[id];
	return *known ?: (*known = profile_string_id(importer->profile, record_reader_string(importer->records, id)));
}

static uint32_t import_frame(struct importer *importer, const struct code_address *code, struct source_location at)
{
	struct frame frame = { .function = record_reader_string(importer->records, at.function),
			       .file = record_reader_string(importer->records, at.file),
			       .module = record_reader_string(importer->records, code->module),
			       .line = at.line,
			       .author = at.author };
	const struct frame *late = NULL;
	if (importer->records->format_version && (!*frame.module || file_module_is_generated(frame.module)))
		late = late_names_find(&importer->late_names, code - importer->records->addresses.items);
	if (late)
		frame = *late;
	frame.script = strcmp(frame.module, FILE_MODULE_RUBY) == 0 || strcmp(frame.module, FILE_MODULE_PYTHON) == 0;
	frame.unnamed = !*frame.function;
	AUTO_FREE char *name = frame.unnamed ? name_by_address(importer->records, code, frame.module) : NULL;
	if (!name && !frame.script && !importer->records->format_version)
		name = function_name_from_kde(frame.function);
	if (name)
		frame.function = name;
	if (late)
		return profile_add_frame(importer->profile, &frame);
	struct frame_names names = {
		name ? profile_string_id(importer->profile, name) : import_string(importer, at.function),
		import_string(importer, at.file),
		import_string(importer, code->module),
	};
	return profile_add_named_frame(importer->profile, &frame, names);
}

static NOINLINE void import_address(struct importer *importer, uint32_t address)
{
	const struct code_address *code = &importer->records->addresses.items[address];
	struct address_frames *frames = &importer->frames_of_address.items[address];
	import_modules(importer);
	frames->count = MAX(code->location_count, 1);
	frames->first_inlined = importer->inlined_frames.count;
	for (uint32_t i = frames->count; i-- > 0;) {
		struct source_location at = { 0 };
		if (code->location_count)
			at = importer->records->locations.items[code->first_location + i];
		uint32_t frame = import_frame(importer, code, at);
		*(i + 1 == frames->count ? &frames->outermost : ARRAY_APPEND(&importer->inlined_frames)) = frame;
	}
	const struct frame *outermost = &importer->profile->frames.items[frames->outermost];
	frames->is_main = !outermost->script && strcmp(outermost->function, "main") == 0;
}

static bool is_start_up_code(const struct profile *profile, uint32_t stack, uint32_t root)
{
	for (int depth = 0; stack != root; stack = profile->stacks.items[stack].parent) {
		const struct frame *frame = profile_stack_frame(profile, stack);
		if (++depth > START_UP_DEPTH || !(frame->unnamed || frame->function[0] == '_'))
			return false;
	}
	return true;
}

ALWAYS_INLINE uint32_t import_node(struct importer *importer, uint32_t stack, uint32_t address)
{
	struct profile *profile = importer->profile;
	const struct address_frames *frames = &importer->frames_of_address.items[address];
	if (UNLIKELY(!frames->count))
		import_address(importer, address);
	if (UNLIKELY(frames->is_main) && is_start_up_code(profile, stack, importer->root))
		stack = importer->root;
	stack = profile_add_stack(profile, stack, frames->outermost);
	for (uint32_t i = 1; i < frames->count; i++)
		stack = profile_add_stack(profile, stack,
					  importer->inlined_frames.items[frames->first_inlined + i - 1]);
	return stack;
}

const char *importer_name(struct importer *importer)
{
	if (importer->name)
		return importer->name;
	char name[PROGRAM_NAME_BYTES];
	program_of_command(&importer->records->command, name);
	return profile_intern(importer->profile, name, strlen(name));
}

static void add_root(struct importer *importer)
{
	struct profile *profile = importer->profile;
	uint64_t pid = profile->split == SPLIT_BY_PROCESS ? importer->records->pid : 0;
	const char *program = importer_name(importer);
	AUTO_FREE char *name = pid ? must_format("%s[%" PRIu64 "]", program, pid) : must_strdup(program);
	struct frame frame = { .function = name, .file = "", .module = MODULE_OF_PROCESS };
	importer->root = profile_add_stack(profile, 0, profile_add_frame(profile, &frame));
}

static void prepare(struct importer *importer)
{
	ARRAY_EXTEND(&importer->frames_of_address, importer->records->addresses.count);
	if (importer->profile->split && !importer->root)
		add_root(importer);
}

/* Of the root, or of a trace that has been imported. */
ALWAYS_INLINE uint32_t stack_of(const int32_t *traces, uint32_t root, int32_t trace)
{
	return trace ? (uint32_t)-traces[trace] : root;
}

void importer_take_traces(struct importer *importer, size_t last)
{
	prepare(importer);
	struct record_reader *records = importer->records;
	int32_t *traces = records->traces.items;
	uint32_t root = importer->root;
	for (size_t trace = importer->last_taken + 1; trace <= last; trace++)
		if (LIKELY(traces[trace] >= 0))
			traces[trace] = -(int32_t)import_node(importer, stack_of(traces, root, traces[trace]),
							      record_reader_trace_address(records, trace));
	importer->last_taken = MAX(importer->last_taken, last);
	record_reader_forget_addresses(records, importer->last_taken + 1);
}

static NOINLINE uint32_t import_path(struct importer *importer, int32_t trace)
{
	prepare(importer);
	int32_t *traces = importer->records->traces.items;
	for (; trace > 0 && traces[trace] >= 0; trace = traces[trace])
		*ARRAY_APPEND(&importer->path) = trace;
	uint32_t stack = stack_of(traces, importer->root, trace);
	while (importer->path.count) {
		uint32_t node = importer->path.items[--importer->path.count];
		stack = import_node(importer, stack, record_reader_trace_address(importer->records, node));
		traces[node] = -(int32_t)stack;
	}
	return stack;
}

uint32_t importer_row(struct importer *importer, uint32_t trace)
{
	int32_t link = importer->records->traces.items[trace];
	return profile_add_row(importer->profile,
			       LIKELY(link < 0) ? (uint32_t)-link : import_path(importer, (int32_t)trace));
}
