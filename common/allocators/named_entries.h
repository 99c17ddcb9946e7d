/* The value of --hook: ROLE=FUNCTION[:POSITION],... or "none". */
#pragma once

#include "common/base/error.h"
#include "common/protocol/entry_plan.h"

enum { NAMED_ENTRIES_MAX = 64, NAMED_ENTRIES_MAX_BYTES = 4096 };

/* Empty when zeroed. The names point into the structure, so it must not be copied. */
struct named_entries {
	struct named_entry {
		const char *name; /* As it was given. */
		uint64_t address; /* 0 unless it was given as one. */
		struct entry_shape shape;
	} items[NAMED_ENTRIES_MAX];
	size_t count;
	bool hooks_none, has_address;
	bool may_be_absent; /* For the caller to set: a program that has none of them is not meant. */
	char text[NAMED_ENTRIES_MAX_BYTES];
};

/* NULL and empty text name nothing. */
bool named_entries_parse(struct named_entries *named, const char *text, struct error *err);
