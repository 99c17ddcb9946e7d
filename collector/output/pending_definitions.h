/* The definition records that a chunk is still to get. The thread that drains a process lists them, without waiting
 * for symbols. The thread that writes the file later looks their names up and formats them. */
#pragma once

#include <stdbool.h>

#include "common/base/buffer.h"
#include "common/base/string_table.h"
#include "common/format/compressor.h"
#include "common/format/record_writer.h"
#include "common/symbols/symbolizer.h"

/* Unchanged once a definition points to it. */
struct module_identity {
	char *path;
	uint64_t start, end, bias;
	uint8_t build_id[BUILD_ID_MAX_BYTES];
	size_t build_id_bytes;
	struct symbol_module *symbols; /* NULL when recording without symbols. */
	uint32_t number;               /* Within the recording, from 1. */
};

/* Pointers are borrowed, and stay valid until the writer has finished. */
struct frame_definition {
	uint64_t address;
	const struct module_identity *module; /* NULL outside any module. */
	/* For a frame that is not machine code, or is generated code with a name. */
	const char *module_name;
	struct source_frame source;
};

/* Of generated code whose frame has been defined before. */
struct late_name_definition {
	uint32_t frame;
	const char *module_name;
	struct source_frame source;
};

struct trace_definition {
	uint32_t frame, parent;
};

struct info_definition {
	uint64_t bytes, size;
	uint64_t weight; /* 0 unless sampling. */
	uint32_t trace;
	uint32_t thread_name; /* The id of a thread_name_definition, or 0. */
	enum allocator_entry entry;
};

/* A later chunk may give the id to another name. */
struct thread_name_definition {
	uint32_t id;
	char text[20];
};

struct pending_definitions {
	struct buffer lines; /* Records that need no ids. They come first. */
	ARRAY(struct frame_definition) frames;
	ARRAY(struct late_name_definition) late_names;
	ARRAY(struct trace_definition) traces;
	ARRAY(struct thread_name_definition) thread_names;
	ARRAY(struct info_definition) infos;
};

void pending_definitions_deinit(struct pending_definitions *definitions);

/* One file's strings, and the modules whose trouble it has mentioned. Empty when zeroed. */
struct definition_names {
	/* Thread names are not kept in `strings`, since there is no end to them. So the file's ids differ from its ids.
	 */
	struct string_table strings;
	ARRAY(uint32_t) id_of_string, id_of_thread_name;
	struct pair_map latest_modules; /* By the id of a path: the number of the module that was last written. */
	uint32_t last_id;
	uint64_t last_trace;
	enum allocator_entry entry; /* Of the latest allocation info. */
	struct pair_map written_aliases;
	struct pair_map troubled_modules;
	ARRAY(struct source_location) locations; /* Working space. */
};

void definition_names_deinit(struct definition_names *names);

/* Appends the records to `out` in whole frames, after those that are in `text`, which is then working space.
 * Waits for symbols. */
void pending_definitions_write(const struct pending_definitions *definitions, struct symbolizer *symbolizer,
			       struct definition_names *names, ZSTD_CCtx *compressor, struct buffer *text,
			       struct buffer *out);
