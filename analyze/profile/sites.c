/* Chooses the site of each stack: the frame that allocated, and the user's own line that led to it. */
#include <inttypes.h>
#include <string.h>

#include "analyze/profile/profile.h"
#include "analyze/profile/ruby_work.h"
#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/format/file_format.h"

static struct frame *frame_at(struct profile *profile, uint32_t stack)
{
	return &profile->frames.items[profile->stacks.items[stack].frame];
}

/* In a stripped library the inside of a wrapper has no names. Returns that wrapper's node, or 0. */
static uint32_t wrapper_around(struct profile *profile, uint32_t stack)
{
	const char *module = frame_at(profile, stack)->module;
	while (stack && frame_at(profile, stack)->unnamed && frame_at(profile, stack)->module == module)
		stack = profile->stacks.items[stack].parent;
	return stack && frame_at(profile, stack)->module == module && frame_at(profile, stack)->wrapper ? stack : 0;
}

/* The node of the innermost Ruby or Python line, or else of the innermost frame that is not an allocator wrapper. */
static uint32_t site_node_of(struct profile *profile, uint32_t stack)
{
	if (frame_at(profile, stack)->script && frame_is_ruby_work(frame_at(profile, stack)))
		return stack;
	for (uint32_t node = stack; node && profile->has_scripts; node = profile->stacks.items[node].parent)
		if (frame_at(profile, node)->script && frame_at(profile, node)->line &&
		    !frame_at(profile, node)->wrapper)
			return node;
	for (uint32_t node = stack; node; node = profile->stacks.items[node].parent) {
		if (!frame_at(profile, node)->wrapper) {
			uint32_t wrapper = wrapper_around(profile, node);
			if (!wrapper)
				return node;
			node = wrapper;
		}
	}
	return stack;
}

/* A copy constructor or clone() that only passes the work on to a member's is as good as written by the compiler,
 * unless the debug data says otherwise. Above a script's line, only the script counts. */
static enum origin origin_as_own_line(const struct frame *frame, bool calls_memberwise, bool script)
{
	bool passes_on = frame->memberwise && calls_memberwise && frame->author != AUTHOR_PERSON;
	return frame->script == script && !passes_on ? frame->origin : ORIGIN_FOREIGN;
}

static enum origin origin_at(struct profile *profile, uint32_t node)
{
	return node ? frame_at(profile, node)->origin : ORIGIN_FOREIGN;
}

static struct own_lines_above own_lines_of_callee(struct profile *profile, struct own_lines_above caller,
						  uint32_t callee)
{
	struct own_lines_above found = caller;
	found.node = callee;
	if (!caller.node)
		return found;
	const struct frame *frame = frame_at(profile, caller.node);
	enum origin origin = origin_as_own_line(frame, frame_at(profile, callee)->memberwise, frame->script);
	if (origin && origin >= origin_at(profile, caller.own_nodes[frame->script]))
		found.own_nodes[frame->script] = caller.node;
	return found;
}

/* The best own line among a node's callers. It looks only at those that the previous search did not pass. */
static uint32_t own_node_above(struct profile *profile, uint32_t node, bool script)
{
	__auto_type path = &profile->searched_path;
	ARRAY_EXTEND(path, 1);
	for (;; node = profile->stacks.items[node].parent) {
		while (path->items[path->count - 1].node > node)
			path->count--;
		if (path->items[path->count - 1].node == node)
			break;
		*ARRAY_APPEND(&profile->unsearched_nodes) = node;
	}
	struct own_lines_above found = path->items[path->count - 1];
	while (profile->unsearched_nodes.count) {
		found = own_lines_of_callee(profile, found,
					    profile->unsearched_nodes.items[--profile->unsearched_nodes.count]);
		*ARRAY_APPEND(path) = found;
	}
	return found.own_nodes[script];
}

static uint32_t own_node_of(struct profile *profile, uint32_t stack, uint32_t site_node)
{
	enum { NEAR_FRAMES = 4 };
	bool script = frame_at(profile, site_node)->script, calls_memberwise = false;
	if (script && frame_is_ruby_work(frame_at(profile, site_node)))
		return 0;
	enum origin best = ORIGIN_FOREIGN, highest = script ? ORIGIN_OWN_LINE : profile->highest_origin;
	uint32_t own = 0;
	/* Only a native site needs a look at what it calls. */
	for (uint32_t node = script ? site_node : stack, passed = 0; node && best < highest;
	     node = profile->stacks.items[node].parent) {
		const struct frame *frame = frame_at(profile, node);
		passed += passed || node == site_node;
		enum origin origin = passed ? origin_as_own_line(frame, calls_memberwise, script) : ORIGIN_FOREIGN;
		if (origin > best) {
			best = origin;
			own = node;
		}
		if (passed == NEAR_FRAMES && best < highest) {
			uint32_t above = own_node_above(profile, node, script);
			return origin_at(profile, above) > best ? above : own;
		}
		calls_memberwise = frame->memberwise;
	}
	return own;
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

ALWAYS_INLINE uint32_t grouped_frame(struct profile *profile, uint32_t node)
{
	uint32_t frame = profile->stacks.items[node].frame;
	if (profile->grouping == GROUP_BY_LINE)
		return frame;
	struct frame key = grouped(profile, profile->frames.items[frame]);
	return profile_add_frame(profile, &key);
}

static uint32_t add_site(struct profile *profile, uint32_t frame, uint32_t own, uint32_t process)
{
	uint32_t id = pair_map_get(&profile->site_ids, (uint64_t)own << 32 | frame, process);
	if (!id) {
		*ARRAY_APPEND(&profile->sites) = (struct site){ .frame = frame, .own = own, .process = process };
		pair_map_set(&profile->site_ids, (uint64_t)own << 32 | frame, process, id = profile->sites.count);
	}
	return id - 1;
}

/* The root frame plus 1, if that names a process. */
static uint32_t process_of(struct profile *profile, uint32_t node)
{
	while (profile->split && profile->stacks.items[node].parent)
		node = profile->stacks.items[node].parent;
	return frame_at(profile, node)->is_process ? profile->stacks.items[node].frame + 1 : 0;
}

/* Files and modules answer "which library is it?", so own lines do not divide them. */
static uint32_t site_of(struct profile *profile, uint32_t site_node, uint32_t own_node)
{
	bool divided = own_node && profile->grouping <= GROUP_BY_FUNCTION;
	uint32_t frame = grouped_frame(profile, site_node);
	return add_site(profile, frame, divided ? grouped_frame(profile, own_node) + 1 : 0,
			process_of(profile, site_node));
}

uint32_t profile_add_row(struct profile *profile, uint32_t stack)
{
	if (!stack || (profile->split && frame_at(profile, stack)->is_process)) {
		struct frame none = { .function = "[no stack]", .file = "", .module = "" };
		stack = profile_add_stack(profile, stack, profile_add_frame(profile, &none));
	}
	if (profile->has_scripts && !profile->stacks.items[stack].has_row)
		stack = ruby_work_add_frame(profile, stack);
	if (!profile->stacks.items[stack].has_row) {
		uint32_t node = site_node_of(profile, stack), own = own_node_of(profile, stack, node);
		uint32_t site = site_of(profile, node, own);
		packed_array_set(&profile->row_site_steps, profile->rows.count, stack - node);
		packed_array_set(&profile->row_own_steps, profile->rows.count, own ? stack - own : 0);
		*ARRAY_APPEND(&profile->rows) = (struct row){ .stack = stack, .site = site, .has_own_line = own != 0 };
		profile_link_row(profile, stack, profile->rows.count - 1);
	}
	return profile->stacks.items[stack].link;
}

static void site_add(struct site *sum, const struct site *site)
{
	costs_add(&sum->costs, &site->costs, 1);
	lifetimes_add(&sum->lifetimes, &site->lifetimes);
	growth_add(&sum->growth, &site->growth);
	sum->merged = true;
}

void profile_merge_sites(struct profile *profile)
{
	size_t count = profile->sites.count, merged = 0;
	AUTO_FREE uint32_t *targets = must_calloc(count, sizeof *targets);
	for (size_t i = 0; i < count; i++) {
		struct site site = profile->sites.items[i];
		targets[i] = i;
		if (!site.own || site.own - 1 == site.frame || profile->frames.items[site.frame].script)
			continue;
		targets[i] = add_site(profile, site.own - 1, site.own, site.process);
		site_add(&profile->sites.items[targets[i]], &site);
		profile->sites.items[i] =
			(struct site){ .frame = site.frame, .own = site.own, .process = site.process };
		merged++;
	}
	for (size_t i = 0; merged && i < profile->rows.count; i++)
		profile->rows.items[i].site = targets[profile->rows.items[i].site];
	for (size_t i = 0; i < profile->sizes.count; i++)
		profile->sizes.items[i].site = targets[profile->sizes.items[i].site];
	profile->has_own_peaks &= !merged;
}

bool row_is_exception_pool(const struct profile *profile, const struct row *row)
{
	uint32_t node = row->stack;
	while (node && profile_stack_frame(profile, node)->inside_libstdcxx)
		node = profile->stacks.items[node].parent;
	return node && node != row->stack && frame_is_in(profile_stack_frame(profile, node), "ld-");
}

void profile_note_idle_rules(struct profile *profile)
{
	for (size_t i = 0; profile->rules && i < profile->rules->count; i++) {
		const struct frame_rule *rule = &profile->rules->items[i];
		size_t frame = 0;
		while (frame < profile->frames.count && !frame_matches_rule(&profile->frames.items[frame], rule))
			frame++;
		if (frame == profile->frames.count)
			profile_add_note(profile, false, "--%s %s matches no function, source file or library.",
					 rule->own ? "own" : "wrapper", rule->text);
	}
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
	if (*frame->module && !frame->unnamed && !frame->script && !frame->is_process &&
	    !file_module_is_generated(frame->module))
		return must_format("%s (%s)", function, path_base_name(frame->module));
	return must_strdup(function);
}

static char *describe_site(const struct profile *profile, uint32_t site)
{
	const struct frame *frame = &profile->frames.items[profile->sites.items[site].frame];
	if (profile->grouping == GROUP_BY_FILE || profile->grouping == GROUP_BY_MODULE)
		return must_strdup(frame->function);
	const struct frame *own = profile_own_frame(profile, site);
	AUTO_FREE char *name = frame_describe(frame, frame->function);
	AUTO_FREE char *own_name = own && own != frame ? frame_describe(own, own->function) : NULL;
	return own_name ? must_format("%s, under %s", name, own_name) : TAKE(name);
}

char *profile_site_name(const struct profile *profile, uint32_t site)
{
	AUTO_FREE char *name = describe_site(profile, site);
	const char *process = profile_site_process(profile, site);
	return process ? must_format("%s in %s", name, process) : TAKE(name);
}
