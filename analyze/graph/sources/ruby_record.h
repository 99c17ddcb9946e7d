/* Parses one line of Ruby's ObjectSpace.dump_all. That is JSON, except that `file` and `method` are written
 * unescaped. */
#pragma once

#include "common/base/cursor.h"

/* The texts borrow from the line, and are still escaped. What is absent is empty or 0. */
struct ruby_record {
	uint64_t address, class_address, superclass, bytes, line, generation, item_count;
	bool has_generation, has_item_count, singleton;
	struct cursor type, root, name, real_class_name, value, data_type, imemo_type, file, method;
	struct cursor references; /* For ruby_next_reference(). */
};

bool ruby_record_parse(struct cursor line, struct ruby_record *record);

/* Returns false at the end of the list. */
bool ruby_next_reference(struct cursor *references, uint64_t *address);

/* Writes as much of the text as fits, and returns its length. */
size_t ruby_unescape(struct cursor text, char *out, size_t room);
