#include "analyze/profile/resident.h"

const char *resident_part_name(enum resident_part part)
{
	static const char *const names[RESIDENT_PART_COUNT] = { "heap",      "mapped", "static",   "stacks",
								"inherited", "files",  "profiler", "other" };
	return names[part];
}
