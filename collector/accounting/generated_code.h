/* Names the addresses in a process's stacks that lie in no module, from its perf map and its jitdump.
 *
 * Runtimes reuse addresses, so each address has a place, which stands for it until its code is replaced. A place's name
 * can arrive after the place was first seen: a runtime may buffer its file, or write it only on request or as it exits.
 *
 * Nothing is opened or allocated until the first such address turns up. One thread at a time may use it. */
#pragma once

#include "collector/accounting/code_places.h"
#include "common/symbols/code_files.h"

enum code_change_type {
	CODE_NAMED,      /* By a record that is known to be from before the place was seen. */
	CODE_NAMED_LATE, /* By one that is not. */
	CODE_REPLACED,   /* The address now belongs to other code. */
	CODE_FORGOTTEN,  /* There were too many places. */
};

struct code_change {
	enum code_change_type type;
	struct code_place place;
};

/* Ready when zeroed and given its pid. It must not move. */
struct generated_code {
	pid_t pid;
	bool is_started;
	bool is_behind; /* The files have more than has been read, so their names may be out of date. */
	struct code_files files;
	struct code_log logs[CODE_LOG_FORMAT_COUNT];
	uint64_t search_due_ms, search_step_ms;
	struct code_places places; /* Those are settled for which all earlier records have been read. */
	size_t unnamed_count;
	uint32_t last_key;
	/* Where places must be looked at again. Once the spans have more buckets than there are places, all are. */
	ARRAY(struct code_span) spans;
	uint64_t span_buckets;
	bool has_replaced_used, reviews_all;
	struct string_table names;
	size_t name_bytes;
	ARRAY(struct code_change) changes; /* For the owner to apply and to clear. */
};

void generated_code_deinit(struct generated_code *code);

/* Call it as early as it is known that the process has generated code, while it is alive. Later calls do nothing. */
void generated_code_start(struct generated_code *code);

/* Valid until the next call of any function here. */
const struct code_place *generated_code_place(struct generated_code *code, uint64_t address);

/* Reads a bounded amount of what the files have gained, and lists the changes. The last call reads far more. */
void generated_code_update(struct generated_code *code, bool is_last);

/* A sentence on why one of the files gives fewer names than it has, or NULL. The caller frees it. */
char *generated_code_problem(const struct generated_code *code, enum code_log_format format);
