#include "analyze/profile/programs.h"

#include "common/base/cleanup.h"

struct programs profile_programs(const struct profile *profile)
{
	ARRAY(struct program) programs = { 0 };
	AUTO(pair_map_deinit) struct pair_map ids = { 0 };
	for (size_t i = 0; i < profile->inputs.count; i++) {
		const struct input *input = &profile->inputs.items[i];
		if (input->outside_window)
			continue;
		uint32_t id = pair_map_get(&ids, (uintptr_t)input->program, 0);
		if (!id || !programs.items) {
			*ARRAY_APPEND(&programs) = (struct program){ .name = input->program };
			pair_map_set(&ids, (uintptr_t)input->program, 0, id = programs.count);
		}
		programs.items[id - 1].process_count += !input->baseline;
		costs_add(&programs.items[id - 1].costs, &input->totals, input->baseline ? -1 : 1);
	}
	return (struct programs){ programs.items, programs.count };
}
