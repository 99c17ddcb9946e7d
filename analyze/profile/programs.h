/* A profile's processes, gathered by the name of their program. */
#pragma once

#include "analyze/profile/profile.h"

struct program {
	const char *name;
	size_t process_count;
	struct costs costs;
};

/* In the order of the inputs. Release with free(programs.items). */
struct programs {
	struct program *items;
	size_t count;
};

/* In a diff, a program's costs are differences, and its processes those of the newer side. */
struct programs profile_programs(const struct profile *profile);
