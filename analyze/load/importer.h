/* Adds a recording's stacks to a profile, as each is first needed. One address becomes several frames where
 * functions were inlined. */
#pragma once

#include "analyze/load/late_names.h"
#include "analyze/profile/profile.h"
#include "common/format/record_reader.h"

/* The frames of an address, outermost first. All is 0 until it is imported. */
struct address_frames {
	uint32_t outermost;
	uint32_t first_inlined; /* Where the others start in `inlined_frames`. */
	uint16_t count;
	bool is_main;
};

/* Ready when zeroed and given its two pointers. */
struct importer {
	struct profile *profile;
	/* To save memory, a trace that has been imported has its stack, negated, in place of its parent. */
	struct record_reader *records;
	ARRAY(struct address_frames) frames_of_address;
	ARRAY(uint32_t) inlined_frames, path;
	ARRAY(uint32_t) string_ids; /* The profile's, by the recording's. They are 0 until they are needed. */
	struct late_names late_names;
	const char *program;
	const char *name;    /* See importer_name(). The owner may set it. */
	uint32_t root;       /* The node above its stacks. */
	size_t module_count; /* Those that the profile knows of. */
	size_t last_taken;   /* No trace up to this one is yet to be imported. */
};

void importer_deinit(struct importer *importer);

/* Releases its tables early. No row may be asked for afterwards. */
void importer_drop_traces(struct importer *importer);

/* For when most traces will be asked for: one pass over those up to `last` is faster than a walk from each. */
void importer_take_traces(struct importer *importer, size_t last);

uint32_t importer_row(struct importer *importer, uint32_t trace);

/* Hints at two traces that will be asked for: one soon, and one later. Old ones are far apart in memory. */
ALWAYS_INLINE void importer_prefetch(const struct importer *importer, uint32_t soon, uint32_t later)
{
	const int32_t *traces = importer->records->traces.items;
	__builtin_prefetch(&traces[later]);
	if (traces[soon] < 0)
		__builtin_prefetch(&importer->profile->stacks.items[-traces[soon]]);
}

/* The path of the recording's program, as far as it is known by now. The profile owns the string. */
const char *importer_program(struct profile *profile, const struct record_reader *records);

/* What people call the program: "nginx". The profile owns the string. */
const char *importer_name(struct importer *importer);
