/* The head and definition records of one recording, with every id checked. See docs/file-format.md. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/buffer.h"
#include "common/base/cursor.h"
#include "common/base/error.h"
#include "common/base/memory.h"

/* No block or mapping is larger, which keeps sums far from overflow. */
#define BLOCK_LIMIT_BYTES (UINT64_C(1) << 48)
#define TIME_LIMIT_MS (UINT64_C(1) << 44)
#define DEFINITION_LIMIT (UINT32_C(1) << 28)

struct source_location {
	uint32_t function, file, line;
};

struct code_address {
	uint64_t address; /* An offset in the module if `relative`. */
	uint32_t module;
	uint32_t first_location, location_count; /* Innermost first. */
	bool relative;
};

struct trace_node {
	uint32_t address, parent;
};

struct allocation_kind {
	uint64_t bytes, size, weight;
	uint32_t trace, thread;
};

struct loaded_module {
	uint64_t start, end, bias;
	uint32_t path;
};

struct remark {
	char *text;
	bool missing;
};

/* Arrays are indexed by id: where ids count from 1, item 0 stands for none. */
struct definitions {
	uint64_t kde_version;    /* 0 until the first line is read. */
	uint64_t format_version; /* 0 in KDE's files. */
	uint64_t page_bytes, pid, started_unix_ms, sample_bytes;
	bool attached, raw;
	bool inside_command; /* KDE writes the newlines of a command line as they are. */
	struct buffer command, string_bytes;
	ARRAY(size_t) string_offsets;
	ARRAY(struct source_location) locations;
	ARRAY(struct code_address) addresses;
	ARRAY(struct trace_node) traces;
	ARRAY(uint16_t) trace_depths; /* In frames, inlined ones included. */
	size_t trace_frames, remark_bytes;
	ARRAY(struct allocation_kind) kinds;
	ARRAY(struct loaded_module) modules;
	ARRAY(char *) suppressions;
	ARRAY(struct remark) remarks;
};

void definitions_init(struct definitions *definitions);
void definitions_deinit(struct definitions *definitions);

/* Takes any line that is not an event, without its newline. */
bool definitions_parse(struct definitions *definitions, struct cursor line, struct error *err);

/* Valid until the next line is parsed. */
static inline const char *definitions_string(const struct definitions *definitions, uint32_t id)
{
	return definitions->string_bytes.bytes + definitions->string_offsets.items[id];
}

/* Sets an error that quotes the line, and returns false. */
bool fail_record(struct error *err, const char *fault, struct cursor line);
