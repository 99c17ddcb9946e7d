/* The names that a recording gives to addresses of generated code after it has defined them. A stack's site is chosen
 * when the stack is first used, so these are read ahead, in a pass of their own. */
#pragma once

#include "analyze/profile/frame.h"
#include "common/base/string_table.h"
#include "common/format/chunk_reader.h"

/* Ready when zeroed and given its file. */
struct late_names {
	const struct chunk_reader *file;
	bool is_read;
	struct string_table texts;
	ARRAY(struct frame) frames;
	struct pair_map frames_by_address;
};

void late_names_deinit(struct late_names *names);

/* The latest name of the address with this id, or NULL. The first call reads the file, unless that is a pipe. */
const struct frame *late_names_find(struct late_names *names, uint32_t address);
