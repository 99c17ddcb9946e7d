#include "collector/output/definitions.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/format/file_format.h"
#include "common/format/hex.h"

void definitions_release(struct definitions *definitions)
{
	buffer_deinit(&definitions->lines);
	free(definitions->frames.items);
	free(definitions->traces.items);
	free(definitions->kinds.items);
	*definitions = (struct definitions){ 0 };
}

void definition_names_deinit(struct definition_names *names)
{
	string_table_deinit(&names->strings);
	pair_map_deinit(&names->troubled_modules);
}

void append_text_record(struct buffer *out, const char *prefix, const char *text, size_t length)
{
	buffer_append(out, prefix, strlen(prefix));
	length = MIN(length, FILE_STRING_LIMIT_BYTES);
	char *copy = buffer_reserve(out, length + 1);
	for (size_t i = 0; i < length; i++)
		copy[i] = text[i] == '\n' || !text[i] ? '?' : text[i];
	copy[length] = '\n';
	out->length += length + 1;
}

/* Defines the string in `text` if it is new. */
static uint32_t string_id(struct definition_names *names, const char *string, struct buffer *text)
{
	if (!string || !*string)
		return 0;
	size_t known = names->strings.strings.count, length = strnlen(string, FILE_STRING_LIMIT_BYTES);
	uint32_t id = string_table_intern(&names->strings, string, length);
	if (id > known) {
		buffer_append(text, "s", 1);
		append_hex_field(text, length);
		append_text_record(text, " ", string, length);
	}
	return id;
}

static void format_module(const struct module_identity *module, uint32_t path, struct buffer *text)
{
	append_hex_record(text, "#module", (uint64_t[]){ path, module->start, module->end, module->bias }, 4);
	text->bytes[text->length - 1] = ' ';
	for (size_t i = 0; i < module->build_id_bytes; i++)
		buffer_printf(text, "%02x", module->build_id[i]);
	buffer_printf(text, "%s\n", module->build_id_bytes ? "" : "-");
}

static void mention_trouble(const struct module_identity *module, struct symbolizer *symbolizer,
			    struct definition_names *names, struct buffer *text)
{
	const char *problem = symbolizer_module_problem(symbolizer, module->symbols);
	if (!problem || pair_map_get(&names->troubled_modules, (uintptr_t)module->symbols, 0))
		return;
	pair_map_set(&names->troubled_modules, (uintptr_t)module->symbols, 0, 1);
	AUTO_FREE char *note = must_format("%s: %s", module->path, problem);
	append_text_record(text, "#note ", note, strlen(note));
}

static void format_frame(const struct frame_definition *frame, struct symbolizer *symbolizer,
			 struct definition_names *names, struct buffer *line, struct buffer *text)
{
	const struct module_identity *module = frame->module;
	uint32_t module_name = string_id(names, module ? module->path : frame->module_name, text);
	struct source_frames sources = { &frame->source, frame->module_name != NULL };
	if (module && frame->defines_module)
		format_module(module, module_name, text);
	if (module && module->symbols) {
		sources = symbolizer_resolve(symbolizer, module->symbols, frame->address - module->bias);
		mention_trouble(module, symbolizer, names, text);
	}
	line->length = 0;
	buffer_append(line, "i", 1);
	append_hex_field(line, frame->address);
	append_hex_field(line, module_name);
	for (size_t i = 0; i < sources.count; i++) {
		const struct source_frame *source = &sources.items[i];
		append_hex_field(line, string_id(names, source->function, text));
		if (source->file || sources.count > 1) {
			append_hex_field(line, string_id(names, source->file, text));
			append_hex_field(line, source->line);
		}
	}
	buffer_append(line, "\n", 1);
	buffer_append(text, line->bytes, line->length);
}

void definitions_format(const struct definitions *definitions, struct symbolizer *symbolizer,
			struct definition_names *names, struct buffer *text)
{
	buffer_append(text, definitions->lines.bytes, definitions->lines.length);
	AUTO(buffer_deinit) struct buffer line = { 0 };
	for (size_t i = 0; i < definitions->frames.count; i++)
		format_frame(&definitions->frames.items[i], symbolizer, names, &line, text);
	for (size_t i = 0; i < definitions->traces.count; i++) {
		const struct trace_definition *trace = &definitions->traces.items[i];
		append_hex_record(text, "t", (uint64_t[]){ trace->frame, trace->parent }, 2);
	}
	for (size_t i = 0; i < definitions->kinds.count; i++) {
		const struct kind_definition *kind = &definitions->kinds.items[i];
		uint64_t fields[] = { kind->bytes, kind->trace, string_id(names, kind->thread_name, text), kind->size,
				      kind->weight };
		append_hex_record(text, "a", fields, kind->weight ? 5 : 3);
	}
}
