/* One module as the symbolizer sees it: the addresses asked for, their answers, and the stream to the worker process
 * that reads the module's files. Answers come in the order of the addresses. Never blocks; not thread-safe. */
#pragma once

#include "common/base/buffer.h"
#include "common/base/string_table.h"
#include "common/symbols/lookup.h"

#define SYMBOLS_CANNOT_START "no process could be started to read its symbols (see ulimit -u and -n)"

/* Each worker that dies is followed by one that tries less. */
enum module_effort { EFFORT_DWARF, EFFORT_SYMBOL_TABLE, EFFORT_NONE };

struct symbol_module {
	struct module_source source; /* Owned. */
	enum module_effort effort;
	const char *problem;

	ARRAY(uint64_t) addresses;
	struct pair_map address_ids;
	ARRAY(struct source_frames) answers; /* For the first addresses. */
	struct string_table strings;

	int stream; /* -1 while there is no worker. */
	size_t sent_bytes;
	struct buffer received;
	bool queued;         /* For a worker. */
	bool was_evicted;    /* One of its workers was ended to make room. */
	uint64_t last_asked; /* In look-ups of the whole symbolizer. */
	size_t users;
};

/* Copies the source and duplicates its descriptors. */
struct symbol_module *symbol_module_create(const struct module_source *source);
void symbol_module_destroy(struct symbol_module *module);

/* Adds the address if it is new. Returns the position that its answer will have. */
size_t symbol_module_ask(struct symbol_module *module, uint64_t address);

static inline bool symbol_module_is_waiting(const struct symbol_module *module)
{
	return module->answers.count < module->addresses.count;
}

static inline bool symbol_module_has_unsent(const struct symbol_module *module)
{
	return module->sent_bytes < module->addresses.count * sizeof(uint64_t);
}

/* Takes the stream to a new worker, which will be sent all that is unanswered. */
void symbol_module_connect(struct symbol_module *module, int stream);
void symbol_module_disconnect(struct symbol_module *module);

/* Sends what the stream has room for. */
void symbol_module_send(struct symbol_module *module);

/* Takes the answers that have arrived. Returns false if the worker is gone or talks nonsense. */
bool symbol_module_receive(struct symbol_module *module);

/* Disconnects and lowers the effort. At EFFORT_NONE, every address is answered with no frames. */
void symbol_module_lower_effort(struct symbol_module *module, enum module_effort effort, const char *problem);
