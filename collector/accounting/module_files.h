/* Finds the file behind a module through the process's own view, while the process waits. That reaches files in other
 * mount namespaces and, for root, deleted ones. The process does not wait for an installed library that has a build id,
 * which can be found by its path if need be. */
#pragma once

#include "collector/output/pending_definitions.h"
#include "common/process/process_maps.h"
#include "common/process/ranges.h"

enum process_root { ROOT_UNKNOWN, ROOT_OURS, ROOT_FOREIGN };

struct module_files {
	pid_t pid;
	struct symbolizer *symbolizer; /* NULL when recording without symbols. */
	/* These are read only if need be, and kept for a run of announcements. */
	struct process_maps maps;
	enum process_root root;
};

/* Whether the process has our root and our mounts. */
bool module_files_are_ours(const struct module_files *files);

/* Call once the process may have gone on. */
void module_files_forget_view(struct module_files *files);

/* Sets the identity's path and symbols. `loader_name` is the name by which the process loaded the module, and
 * `segment` the part of it that is looked for first.
 * Returns false if the file is gone, and nothing could stand in for it. */
bool module_files_identify(struct module_files *files, const char *loader_name, struct range segment,
			   struct module_identity *identity);

/* The file of a module that has just been identified, or -1. */
int module_files_open(struct module_files *files, uint64_t start);
