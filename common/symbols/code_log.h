/* Reads a file in which a program lists the code that it generates, while that file grows or is rewritten. There are
 * two formats, both from Linux's perf: the perf map, with lines of `START SIZE name`, and the binary jitdump, which
 * also has times and source lines.
 *
 * The program may be hostile. The file is never mapped, what cannot be understood is skipped, and memory and the work
 * of each call are bounded. Not thread-safe. */
#pragma once

#include "common/base/string_table.h"
#include "common/symbols/code_map.h"

enum code_log_format { CODE_LOG_PERF_MAP, CODE_LOG_JITDUMP, CODE_LOG_FORMAT_COUNT };

enum { CODE_NAME_LIMIT_BYTES = 2048, CODE_LOG_MARK_BYTES = 256 };

struct code_log_listener {
	void (*before_addition)(void *context, uint64_t time_ns);
	void (*after_change)(void *context, struct code_span span);
};

/* Ready when zeroed and given its first five members. */
struct code_log {
	enum code_log_format format;
	int fd;                                   /* Owned; -1 while there is no file. */
	uint64_t earliest_ns;                     /* Times before this, or in the future, are of some other clock. */
	const struct code_log_listener *listener; /* May be NULL. */
	void *context;

	struct code_map map;
	const char *problem; /* Why names are missing, or NULL. */
	uint64_t offset;     /* Of the next record. */
	bool is_in_long_line, is_damaged, is_from_v8;
	/* Some bytes that were read last. If they change, the file has been rewritten. */
	uint64_t mark_offset;
	size_t mark_bytes;
	uint8_t mark[CODE_LOG_MARK_BYTES];
	/* A jitdump gives the lines before their code. */
	uint64_t lines_start;
	ARRAY(struct code_line) lines;
	struct string_table files;
	size_t file_bytes;
	uint8_t *block;
};

void code_log_deinit(struct code_log *log);

/* Takes the descriptor, and goes on at the start of that file. The map keeps what it has. */
void code_log_set_file(struct code_log *log, int fd);

/* Adds what is new to the map. Returns false if it has stopped after about so many bytes, with more to come. */
bool code_log_read(struct code_log *log, uint64_t budget_bytes);
