/* Decides which leaks of one recording are suppressed, as LeakSanitizer would.
 *
 * A pattern may match a function, file or module of a stack, another name of one of its functions, or the allocator's
 * own function, which is not among the recorded frames. */
#pragma once

#include "analyze/load/tally.h"
#include "analyze/profile/matcher.h"

/* A rule is the position of a pattern plus 1; 0 stands for none. */
struct suppressor {
	struct suppressions suppressions;
	char **shorter_patterns; /* For each pattern: another that a function may match in its place, or NULL. */
	const struct profile *profile;
	const struct record_reader *records;
	struct matcher matcher;
	struct pair_map rule_by_name;     /* The functions, files and modules that have been tried. */
	struct pair_map rule_by_function; /* For the functions that match by an alias. */
	uint32_t rule_by_entry[ENTRY_COUNT];
	struct pair_map rule_by_trace; /* For the traces that match by their entry. */
	uint32_t *rule_by_owners;      /* For each set of owners. */
};

/* The suppressor must not move afterwards, and the profile must gain no frames or stacks while it lives. */
void suppressor_init(struct suppressor *suppressor, const struct tally *tally);
void suppressor_deinit(struct suppressor *suppressor);

/* `trace` is one of the row's, or 0 for its mappings. A row has several where one line makes several calls. */
uint32_t suppressor_rule(struct suppressor *suppressor, uint32_t row, uint32_t trace);

/* The rule that suppresses one of these blocks' owners, and so excuses them. */
static inline uint32_t suppressor_rule_for_owned(const struct suppressor *suppressor,
						 const struct searched_blocks *owned)
{
	return suppressor->rule_by_owners[owned->owners];
}
