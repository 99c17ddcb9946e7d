/* Chooses the site of each stack: the frame that its allocations are blamed on. */
#include <inttypes.h>

#include "analyze/profile/profile.h"
#include "common/base/files.h"
#include "common/base/wrappers.h"

static struct frame *frame_at(struct profile *profile, uint32_t stack)
{
	return &profile->frames.items[profile->stacks.items[stack].frame];
}

static bool is_wrapper(struct frame *frame)
{
	if (frame->wrapper == WRAPPER_UNTESTED)
		frame->wrapper = !frame->unnamed && is_allocator_wrapper(frame->function, frame->file) ? WRAPPER_YES
												       : WRAPPER_NO;
	return frame->wrapper == WRAPPER_YES;
}

/* In a stripped library the inside of a wrapper has no names. Returns that wrapper's node, or 0. */
static uint32_t wrapper_around(struct profile *profile, uint32_t stack)
{
	const char *module = frame_at(profile, stack)->module;
	while (stack && frame_at(profile, stack)->unnamed && frame_at(profile, stack)->module == module)
		stack = profile->stacks.items[stack].parent;
	return stack && frame_at(profile, stack)->module == module && is_wrapper(frame_at(profile, stack)) ? stack : 0;
}

/* The node of the innermost Ruby or Python line, or else of the innermost frame that is not an allocator wrapper. */
static uint32_t site_node_of(struct profile *profile, uint32_t stack)
{
	for (uint32_t node = stack; node && profile->has_scripts; node = profile->stacks.items[node].parent)
		if (frame_at(profile, node)->script && frame_at(profile, node)->line)
			return node;
	for (uint32_t node = stack; node; node = profile->stacks.items[node].parent) {
		if (!is_wrapper(frame_at(profile, node))) {
			uint32_t wrapper = wrapper_around(profile, node);
			if (!wrapper)
				return node;
			node = wrapper;
		}
	}
	return stack;
}

static struct frame grouped(struct profile *profile, struct frame frame)
{
	const char *none = profile_intern(profile, "", 0);
	if (profile->grouping != GROUP_BY_LINE)
		frame.line = 0;
	if (profile->grouping == GROUP_BY_FILE && *frame.file)
		return (struct frame){ .function = frame.file, .file = frame.file, .module = none };
	if (profile->grouping == GROUP_BY_FILE || profile->grouping == GROUP_BY_MODULE) {
		const char *name = *frame.module ? frame.module : profile_intern(profile, "[unknown]", 9);
		return (struct frame){ .function = name, .file = none, .module = frame.module };
	}
	return frame;
}

/* The site of such a node under the profile's grouping, added if it is new. */
static uint32_t site_of(struct profile *profile, uint32_t node)
{
	uint32_t frame = profile->stacks.items[node].frame;
	if (profile->grouping != GROUP_BY_LINE) {
		struct frame key = grouped(profile, profile->frames.items[frame]);
		frame = profile_add_frame(profile, &key);
	}
	if (!profile->frames.items[frame].site) {
		*ARRAY_APPEND(&profile->sites) = (struct site){ .frame = frame };
		profile->frames.items[frame].site = profile->sites.count;
	}
	return profile->frames.items[frame].site - 1;
}

uint32_t profile_add_row(struct profile *profile, uint32_t stack)
{
	if (!stack) {
		struct frame none = { .function = "[no stack]", .file = "", .module = "" };
		stack = profile_add_stack(profile, 0, profile_add_frame(profile, &none));
	}
	if (!profile->stacks.items[stack].row) {
		uint32_t node = site_node_of(profile, stack), site = site_of(profile, node);
		*ARRAY_APPEND(&profile->rows) = (struct row){ .stack = stack, .site = site, .site_node = node };
		profile->stacks.items[stack].row = profile->rows.count;
	}
	return profile->stacks.items[stack].row - 1;
}

char *frame_describe(const struct frame *frame, const char *function)
{
	const char *file = path_base_name(frame->file);
	if (frame->script && frame->line)
		return must_format("%s:%" PRIu32 " (%s)", file, frame->line, function);
	if (frame->line)
		return must_format("%s (%s:%" PRIu32 ")", function, file, frame->line);
	if (*file)
		return must_format("%s (%s)", function, file);
	if (*frame->module && !frame->unnamed && !frame->script)
		return must_format("%s (%s)", function, path_base_name(frame->module));
	return must_strdup(function);
}

char *profile_site_name(const struct profile *profile, uint32_t site)
{
	const struct frame *frame = &profile->frames.items[profile->sites.items[site].frame];
	if (profile->grouping == GROUP_BY_FILE || profile->grouping == GROUP_BY_MODULE)
		return must_strdup(frame->function);
	return frame_describe(frame, frame->function);
}
