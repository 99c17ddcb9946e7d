/* The names of the files in a folder that `heaptrack --rotate` writes: START.PROGRAM.PID.RUN-RECORDING-PART.zst.
 * They repeat enough of each file's head for a reader to choose among thousands without opening them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct part_name {
	uint64_t start_unix_ms;
	char program[64];
	uint64_t pid, run_id, recording, part;
};

/* The caller frees the result. */
char *part_name_format(const struct part_name *name);

/* Takes a name without its folder. Fails for any that part_name_format() would not give. */
bool part_name_parse(const char *text, struct part_name *name);
