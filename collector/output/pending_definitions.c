#include "collector/output/pending_definitions.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/format/packed_definitions.h"

void pending_definitions_deinit(struct pending_definitions *definitions)
{
	buffer_deinit(&definitions->lines);
	free(definitions->frames.items);
	free(definitions->late_names.items);
	free(definitions->traces.items);
	free(definitions->thread_names.items);
	free(definitions->infos.items);
	*definitions = (struct pending_definitions){ 0 };
}

void definition_names_deinit(struct definition_names *names)
{
	string_table_deinit(&names->strings);
	pair_map_deinit(&names->troubled_modules);
	pair_map_deinit(&names->written_aliases);
	free(names->locations.items);
	free(names->id_of_string.items);
	free(names->id_of_thread_name.items);
	pair_map_deinit(&names->latest_modules);
	*names = (struct definition_names){ 0 };
}

static uint32_t write_string(struct buffer *text, struct definition_names *names, const char *string)
{
	uint32_t id = record_write_string(text, &names->strings, string);
	if (id > names->id_of_string.count)
		*ARRAY_APPEND(&names->id_of_string) = ++names->last_id;
	return id ? names->id_of_string.items[id - 1] : 0;
}

static void format_thread_name(const struct thread_name_definition *name, struct definition_names *names,
			       struct buffer *text)
{
	ARRAY_EXTEND(&names->id_of_thread_name, (size_t)name->id + 1);
	names->id_of_thread_name.items[name->id] = *name->text ? ++names->last_id : 0;
	if (*name->text)
		record_write_text(text, TAG_STRING, name->text, strlen(name->text));
}

static void mention_trouble(const struct module_identity *module, struct symbolizer *symbolizer,
			    struct definition_names *names, struct buffer *text)
{
	const char *problem = symbolizer_module_problem(symbolizer, module->symbols);
	if (!problem || pair_map_get(&names->troubled_modules, (uintptr_t)module->symbols, 0))
		return;
	pair_map_set(&names->troubled_modules, (uintptr_t)module->symbols, 0, 1);
	AUTO_FREE char *note = must_format("%s: %s", module->path, problem);
	record_write_text(text, TAG_NOTE, note, strlen(note));
}

static void format_frame(const struct frame_definition *frame, struct symbolizer *symbolizer,
			 struct definition_names *names, struct buffer *text)
{
	const struct module_identity *module = frame->module;
	uint32_t module_name = write_string(text, names, module ? module->path : frame->module_name);
	struct source_frames sources = { &frame->source, frame->module_name != NULL, NULL };
	if (module && pair_map_get(&names->latest_modules, module_name, 0) != module->number) {
		pair_map_set(&names->latest_modules, module_name, 0, module->number);
		record_write_bytes(text, TAG_MODULE, NUMBERS(module_name, module->start, module->end, module->bias),
				   module->build_id, module->build_id_bytes);
	}
	if (module && module->symbols) {
		sources = symbolizer_resolve(symbolizer, module->symbols, frame->address - module->bias);
		mention_trouble(module, symbolizer, names, text);
	}
	names->locations.count = 0;
	for (size_t i = 0; i < sources.count; i++) {
		struct source_location *location = ARRAY_APPEND(&names->locations);
		location->function = write_string(text, names, sources.items[i].function);
		location->file = write_string(text, names, sources.items[i].file);
		location->line = sources.items[i].line;
		location->author = sources.items[i].author;
	}
	record_write_address(text, frame->address, module_name, names->locations.items, sources.count);
	/* The symbolizer keeps one copy of each list. */
	if (sources.aliases && !pair_map_get(&names->written_aliases, (uintptr_t)sources.aliases, 0)) {
		pair_map_set(&names->written_aliases, (uintptr_t)sources.aliases, 0, 1);
		record_write_aliases(text, sources.aliases);
	}
}

static void format_names(const struct pending_definitions *definitions, struct symbolizer *symbolizer,
			 struct definition_names *names, struct buffer *text)
{
	buffer_append(text, definitions->lines.bytes, definitions->lines.length);
	for (size_t i = 0; i < definitions->frames.count; i++)
		format_frame(&definitions->frames.items[i], symbolizer, names, text);
	for (size_t i = 0; i < definitions->late_names.count; i++) {
		const struct late_name_definition *name = &definitions->late_names.items[i];
		record_write_name(text, name->frame, name->module_name, name->source.function, name->source.file,
				  name->source.line);
	}
	for (size_t i = 0; i < definitions->thread_names.count; i++)
		format_thread_name(&definitions->thread_names.items[i], names, text);
}

/* The packer may be NULL. */
static void format_traces_and_infos(const struct pending_definitions *definitions, struct definition_names *names,
				    struct buffer *text, struct definition_packer *packer)
{
	for (size_t i = 0; i < definitions->traces.count; i++) {
		const struct trace_definition *trace = &definitions->traces.items[i];
		record_write(text, TAG_TRACE, NUMBERS(trace->frame, trace->parent));
		if (packer)
			definition_packer_add_trace(packer, trace->frame, trace->parent);
	}
	names->last_trace += definitions->traces.count;
	for (size_t i = 0; i < definitions->infos.count; i++) {
		const struct info_definition *info = &definitions->infos.items[i];
		if (info->entry != names->entry)
			record_write(text, TAG_ENTRY, NUMBERS(info->entry));
		names->entry = info->entry;
		uint32_t thread = info->thread_name ? names->id_of_thread_name.items[info->thread_name] : 0;
		uint64_t fields[] = { info->bytes, info->trace, thread, info->size, info->weight };
		record_write(text, TAG_ALLOCATION_INFO, fields, info->weight ? 5 : 3);
		if (packer)
			definition_packer_add_info(packer,
						   &(struct packed_info){ info->bytes, info->trace, thread, info->entry,
									  info->weight, info->size });
	}
}

void pending_definitions_write(const struct pending_definitions *definitions, struct symbolizer *symbolizer,
			       struct definition_names *names, ZSTD_CCtx *compressor, struct buffer *text,
			       struct buffer *out)
{
	bool packs = definitions->traces.count + definitions->infos.count >= PACKED_LEAST_DEFINITIONS;
	format_names(definitions, symbolizer, names, text);
	if (!packs)
		format_traces_and_infos(definitions, names, text, NULL);
	if (text->length)
		compressor_feed(compressor, text->bytes, text->length, true, out);
	if (!packs)
		return;
	AUTO(definition_packer_deinit) struct definition_packer packer = { .next_trace = names->last_trace + 1 };
	AUTO(buffer_deinit) struct buffer text_frame = { 0 };
	text->length = 0;
	format_traces_and_infos(definitions, names, text, &packer);
	compressor_feed(compressor, text->bytes, text->length, true, &text_frame);
	definition_packer_write(&packer, compressor, &text_frame, out);
}
