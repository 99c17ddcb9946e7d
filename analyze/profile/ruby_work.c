#include "analyze/profile/ruby_work.h"

#include <string.h>

#include "common/format/file_format.h"

enum work { TRANSIENT_HEAP, ALLOCATION_TRACING, WORK_COUNT, NO_WORK = WORK_COUNT };

enum { NOTABLE_PERCENT = 5, NOTABLE_BYTES = 1 << 20 };

static const struct {
	const char *name, *note;
} works[WORK_COUNT] = {
	[TRANSIENT_HEAP] = { "[Ruby VM: moved out of the transient heap]",
			     "Ruby 3.1 and 3.2 start small arrays, hashes and objects in a transient heap, and call malloc "
			     "only later, for the survivors. Those are the program's, but which lines made them is not "
			     "known by then. heaptrack-graph snapshot --ruby shows what holds them." },
	[ALLOCATION_TRACING] = { "[Ruby VM: table of traced allocations]",
				 "ObjectSpace's allocation tracing is on, as heaptrack-graph snapshot --trace-allocations "
				 "leaves it. Its table has an entry for each live object, and is not the program's leak." },
};

/* Only the native frames inside the innermost script frame tell. */
static enum work work_of(const struct profile *profile, uint32_t stack)
{
	const char *allocating_module = profile_stack_frame(profile, stack)->module;
	bool only_the_vm = true, passed_tracer = false;
	for (uint32_t node = stack; node; node = profile->stacks.items[node].parent) {
		const struct frame *frame = profile_stack_frame(profile, node);
		if (frame->script)
			break;
		only_the_vm &= frame->module == allocating_module && !(frame->ruby_signs & RUBY_SIGN_FINALIZER);
		passed_tracer |= (frame->ruby_signs & RUBY_SIGN_TRACER) != 0;
		if (only_the_vm && frame->ruby_signs & RUBY_SIGN_TRANSIENT_HEAP_JOB)
			return TRANSIENT_HEAP;
		if (passed_tracer && frame->ruby_signs & RUBY_SIGN_EVENT_HOOKS)
			return ALLOCATION_TRACING;
	}
	return NO_WORK;
}

uint32_t ruby_work_add_frame(struct profile *profile, uint32_t stack)
{
	bool has_signs = profile->ruby_signs & (RUBY_SIGN_TRANSIENT_HEAP_JOB | RUBY_SIGN_TRACER);
	enum work work = has_signs ? work_of(profile, stack) : NO_WORK;
	if (work == NO_WORK)
		return stack;
	struct frame frame = { .function = works[work].name, .file = "", .module = FILE_MODULE_RUBY, .script = true };
	return profile_add_stack(profile, stack, profile_add_frame(profile, &frame));
}

bool frame_is_ruby_work(const struct frame *frame)
{
	return frame->script && !frame->line && strncmp(frame->function, "[Ruby VM: ", strlen("[Ruby VM: ")) == 0;
}

void ruby_work_add_notes(struct profile *profile)
{
	for (enum work work = 0; profile->has_scripts && work < WORK_COUNT; work++) {
		int64_t all_bytes = 0, bytes = 0;
		for (size_t i = 0; i < profile->sites.count; i++) {
			const struct site *site = &profile->sites.items[i];
			int64_t site_bytes = MAX(site->costs.of[COST_PEAK], site->costs.of[COST_LEAKED]);
			all_bytes += site_bytes;
			if (strcmp(profile->frames.items[site->frame].function, works[work].name) == 0)
				bytes += site_bytes;
		}
		if (bytes >= NOTABLE_BYTES && bytes >= all_bytes / 100 * NOTABLE_PERCENT)
			profile_add_note(profile, false, "%s", works[work].note);
	}
}
