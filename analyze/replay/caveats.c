#include "analyze/replay/caveats.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/known_allocators.h"
#include "common/base/macros.h"
#include "common/base/units.h"

#define ADD(caveats, ...) (*ARRAY_APPEND(caveats) = must_format(__VA_ARGS__))

#define VARIABLE_PREFIX(name, has_own_entries, variable_prefix, ...) variable_prefix,

static void add_inherited_settings(struct caveats *caveats)
{
	static const char *const prefixes[] = { "MALLOC_", "GLIBC_TUNABLES=", KNOWN_ALLOCATORS(VARIABLE_PREFIX) };
	for (char **variable = environ; *variable; variable++)
		for (size_t i = 0; i < ARRAY_LENGTH(prefixes); i++)
			if (prefixes[i] && strncmp(*variable, prefixes[i], strlen(prefixes[i])) == 0)
				ADD(caveats, "%s is in the environment, and holds where no setting replaces it.",
				    *variable);
}

void caveats_gather(struct caveats *caveats, const struct survey *survey)
{
	const struct stream_facts *facts = &survey->facts;
	if (!facts->has_end)
		ADD(caveats, "The recording is incomplete: only its first %s is replayed.",
		    format_duration(facts->last_ms).text);
	else if (facts->has_gaps)
		ADD(caveats, "The recording lacks something; heaptrack-print says what.");
	if (facts->is_attached)
		ADD(caveats, "The recording began by attaching: older blocks and their frees are left out.");
	if (facts->was_paused)
		ADD(caveats, "The program paused the recording: allocations in between are left out.");
	if (facts->pool_allocations)
		ADD(caveats, "%s allocations from the program's own pools are left out: the allocator never saw them.",
		    format_count(facts->pool_allocations).text);
	if (facts->peak_resident_bytes && survey->peak_touched_bytes / 2 > facts->peak_resident_bytes)
		ADD(caveats, "The program was seen with at most %s resident, yet the replay writes to %s; see --touch.",
		    format_bytes(facts->peak_resident_bytes).text, format_bytes(survey->peak_touched_bytes).text);
	add_inherited_settings(caveats);
}

void caveats_deinit(struct caveats *caveats)
{
	for (size_t i = 0; i < caveats->count; i++)
		free(caveats->items[i]);
	free(caveats->items);
}
