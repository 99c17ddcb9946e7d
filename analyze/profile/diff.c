#include "analyze/profile/diff.h"

#include <string.h>

#include "analyze/profile/line_pairing.h"
#include "common/base/cleanup.h"
#include "common/base/files.h"

enum side { AFTER, BEFORE, SIDES };

/* A frame of either profile. Those with one scope are in the same function. */
struct member {
	uint32_t scope, frame;
	enum side side;
	struct code_line line;
};

struct comparison {
	struct profile *diff;
	const struct profile *profiles[SIDES];
	uint32_t *frames[SIDES];           /* From each profile's to the diff's. */
	struct pair_map unchanged_modules; /* By the address of their path on the side AFTER. */
};

/* A function and its file's base name. Without a symbol it is a place in a module; where that place is an absolute
 * address, only its offset within a page survives address randomisation. */
static uint32_t scope_of(struct string_table *scopes, const struct frame *frame)
{
	enum { PAGE_DIGITS = 3 };
	const char *name = frame->function, *absolute = frame->unnamed ? strrchr(name, '@') : NULL;
	AUTO_FREE char *key = NULL;
	if (absolute && !strchr(absolute, '+') && strlen(absolute) > PAGE_DIGITS)
		key = must_format("%s@%s", path_base_name(frame->module), name + strlen(name) - PAGE_DIGITS);
	else
		key = must_format("%s\n%s", name, path_base_name(frame->file));
	return string_table_intern(scopes, key, strlen(key));
}

static int compare_members(const void *left_item, const void *right_item)
{
	const struct member *left = left_item, *right = right_item;
	int order = COMPARE(left->scope, right->scope) ?: COMPARE(left->side, right->side);
	return order ?: COMPARE(left->line.number, right->line.number) ?: COMPARE(left->frame, right->frame);
}

typedef ARRAY(struct member) member_list;
typedef ARRAY(struct code_line) line_list;

/* Several frames may have one line: the same function can be in several modules or folders. */
static line_list distinct_lines(const struct member *members, size_t count)
{
	line_list lines = { 0 };
	for (size_t i = 0; i < count; i++)
		if (!i || members[i].line.number != members[i - 1].line.number)
			*ARRAY_APPEND(&lines) = members[i].line;
	return lines;
}

/* What an old line is called in the diff. One that is gone keeps its number, unless a new line has taken that. */
static uint32_t new_number(const line_list *new, uint32_t old_number, size_t partner)
{
	if (partner < new->count)
		return new->items[partner].number;
	size_t at = ARRAY_PARTITION_POINT(new, item->number < old_number);
	return at < new->count &&new->items[at].number == old_number ? 0 : old_number;
}

static void match_scope(struct comparison *comparison, const struct member *members, size_t count)
{
	size_t after_count = 0;
	while (after_count < count && members[after_count].side == AFTER)
		after_count++;
	struct frame frame = comparison->profiles[members->side]->frames.items[members->frame];
	bool may_have_moved = !pair_map_get(&comparison->unchanged_modules, (uintptr_t)frame.module, 0);
	line_list new = distinct_lines(members, after_count);
	line_list old = distinct_lines(members + after_count, count - after_count);
	AUTO_FREE size_t *partners = must_calloc(old.count, sizeof *partners);
	if (may_have_moved)
		lines_pair(old.items, old.count, new.items, new.count, partners);
	for (size_t i = 0; i < count; i++) {
		frame.line = members[i].line.number;
		if (may_have_moved && i >= after_count)
			frame.line = new_number(&new, frame.line,
						partners[ARRAY_PARTITION_POINT(&old, item->number < frame.line)]);
		comparison->frames[members[i].side][members[i].frame] = profile_add_frame(comparison->diff, &frame);
	}
	free(new.items);
	free(old.items);
}

/* Frames that only name a group of sites are in no stack, and would disturb the pairing of lines. They get no scope. */
static void add_members(member_list *members, struct string_table *scopes, const struct profile *profile,
			enum side side)
{
	AUTO_FREE struct member *of_frame = must_calloc(profile->frames.count, sizeof *of_frame);
	AUTO_FREE struct {
		int64_t allocations, bytes;
	} *sums = must_calloc(profile->stacks.count, sizeof *sums);
	for (size_t i = 0; i < profile->rows.count; i++) {
		const struct row *row = &profile->rows.items[i];
		sums[row->stack].allocations = row_cost(profile, row, COST_ALLOCATIONS);
		sums[row->stack].bytes = row_cost(profile, row, COST_ALLOCATED_BYTES);
	}
	for (size_t node = profile->stacks.count; node-- > 1;) {
		const struct stack *stack = &profile->stacks.items[node];
		struct member *member = &of_frame[stack->frame];
		member->scope = member->scope ?: scope_of(scopes, &profile->frames.items[stack->frame]);
		member->line.allocations += sums[node].allocations;
		member->line.bytes += sums[node].bytes;
		sums[stack->parent].allocations += sums[node].allocations;
		sums[stack->parent].bytes += sums[node].bytes;
		if (stack->parent) {
			uint32_t *callee = &of_frame[profile->stacks.items[stack->parent].frame].line.callee;
			*callee = *callee ? MIN(*callee, member->scope) : member->scope;
		}
	}
	for (size_t i = 0; i < profile->frames.count; i++) {
		of_frame[i].frame = i;
		of_frame[i].side = side;
		of_frame[i].line.number = profile->frames.items[i].line;
		if (of_frame[i].scope)
			*ARRAY_APPEND(members) = of_frame[i];
	}
}

/* No line has moved in a module that has the same build id on both sides. */
static void find_unchanged_modules(struct comparison *comparison)
{
	const struct profile *after = comparison->profiles[AFTER], *before = comparison->profiles[BEFORE];
	AUTO(string_table_deinit) struct string_table old_ids = { 0 };
	for (size_t i = 0; i < before->modules.count; i++)
		string_table_intern(&old_ids, before->modules.items[i].build_id,
				    strlen(before->modules.items[i].build_id));
	for (size_t i = 0; i < after->modules.count; i++) {
		const struct module_file *module = &after->modules.items[i];
		if (*module->build_id && string_table_find(&old_ids, module->build_id, strlen(module->build_id)))
			pair_map_set(&comparison->unchanged_modules, (uintptr_t)module->path, 0, 1);
	}
}

static void match_frames(struct comparison *comparison)
{
	AUTO(string_table_deinit) struct string_table scopes = { 0 };
	member_list members = { 0 };
	find_unchanged_modules(comparison);
	for (enum side side = 0; side < SIDES; side++) {
		comparison->frames[side] = must_calloc(comparison->profiles[side]->frames.count, sizeof(uint32_t));
		add_members(&members, &scopes, comparison->profiles[side], side);
	}
	ARRAY_SORT(&members, compare_members);
	for (size_t first = 0, end = 0; first < members.count; first = end) {
		while (end < members.count && members.items[end].scope == members.items[first].scope)
			end++;
		match_scope(comparison, &members.items[first], end - first);
	}
	free(members.items);
	pair_map_deinit(&comparison->unchanged_modules);
}

static const char *copy_text(struct profile *diff, const char *text)
{
	return profile_intern(diff, text, strlen(text));
}

static void add_rows(struct profile *diff, const struct profile *profile, const uint32_t *frames, int sign)
{
	AUTO_FREE uint32_t *stacks = must_calloc(profile->stacks.count, sizeof *stacks);
	AUTO_FREE uint32_t *sites = must_calloc(profile->sites.count, sizeof *sites);
	uint32_t *rows = must_calloc(profile->rows.count, sizeof *rows);
	*(sign > 0 ? &diff->rows_of_after : &diff->rows_of_before) = rows;
	for (size_t i = 1; i < profile->stacks.count; i++) {
		const struct stack *stack = &profile->stacks.items[i];
		stacks[i] = profile_add_stack(diff, stacks[stack->parent], frames[stack->frame]);
	}
	for (size_t i = 0; i < profile->rows.count; i++) {
		const struct row *row = &profile->rows.items[i];
		uint32_t index = rows[i] = profile_add_row(diff, stacks[row->stack]);
		struct costs costs = row_costs(profile, row);
		profile_add_to_row(diff, index, &costs, sign);
		sites[row->site] = diff->rows.items[index].site;
	}
	for (size_t i = 0; i < profile->sizes.count; i++) {
		const struct size_count *size = &profile->sizes.items[i];
		*ARRAY_APPEND(&diff->sizes) =
			(struct size_count){ size->size, sign * size->allocations, sites[size->site] };
	}
}

static struct input copy_input(struct profile *diff, struct input input, size_t first_run, int sign)
{
	input.path = copy_text(diff, input.path);
	input.command = copy_text(diff, input.command);
	input.program = copy_text(diff, input.program);
	input.end_how = copy_text(diff, input.end_how);
	input.run += first_run;
	input.has_lifetimes = false;
	input.baseline = sign < 0;
	input.timeline = (struct timeline){ 0 };
	return input;
}

static void add_the_rest(struct profile *diff, const struct profile *profile, int sign)
{
	size_t first_run = diff->runs.count;
	for (size_t i = 0; i < profile->threads.count; i++) {
		const struct thread *thread = &profile->threads.items[i];
		costs_add(&profile_add_thread(diff, thread->name)->costs, &thread->costs, sign);
	}
	for (size_t i = 0; i < profile->inputs.count; i++)
		*ARRAY_APPEND(&diff->inputs) = copy_input(diff, profile->inputs.items[i], first_run, sign);
	for (size_t i = 0; i < profile->runs.count; i++)
		*ARRAY_APPEND(&diff->runs) = copy_input(diff, profile->runs.items[i], first_run, sign);
	/* The lines of a diff are those of the newer side. */
	for (size_t i = 0; sign > 0 && i < profile->modules.count; i++) {
		const struct module_file *module = &profile->modules.items[i];
		*ARRAY_APPEND(&diff->modules) =
			(struct module_file){ copy_text(diff, module->path), copy_text(diff, module->build_id),
					      module->recorded_unix_ms };
	}
	for (size_t i = 0; i < profile->notes.count; i++)
		profile_add_note(diff, profile->notes.items[i].warning, "%s", profile->notes.items[i].text);
	for (size_t i = 0; i < profile->suppressions.count; i++) {
		const struct suppression_use *use = &profile->suppressions.items[i];
		struct suppression_use *sum = profile_add_suppression(diff, use->pattern);
		sum->bytes += sign * use->bytes;
		sum->blocks += sign * use->blocks;
	}
	costs_add(&diff->filtered_out, &profile->filtered_out, sign);
	diff->suppressed_bytes += sign * profile->suppressed_bytes;
	diff->peak_resident_bytes += sign * profile->peak_resident_bytes;
	diff->duration_ms += sign * profile->duration_ms;
	struct call_rates rates = profile_call_rates(profile);
	diff->rate_changes.allocations += sign * rates.allocations;
	diff->rate_changes.temporary += sign * rates.temporary;
}

void profile_diff(struct profile *diff, const struct profile *after, const struct profile *before)
{
	struct comparison comparison = { .diff = diff, .profiles = { after, before } };
	diff->is_diff = true;
	diff->grouping = after->grouping;
	diff->split = after->split;
	diff->rules = after->rules;
	diff->program = after->program ? copy_text(diff, after->program) : NULL;
	match_frames(&comparison);
	for (enum side side = 0; side < SIDES; side++) {
		int sign = side == AFTER ? 1 : -1;
		add_rows(diff, comparison.profiles[side], comparison.frames[side], sign);
		add_the_rest(diff, comparison.profiles[side], sign);
		free(comparison.frames[side]);
	}
	profile_sum_up(diff);
}
