#include "analyze/profile/diff.h"

#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/files.h"

enum side { AFTER, BEFORE, SIDES };

/* A frame of either profile. Those with one scope are in the same function. */
struct member {
	uint32_t scope, line, frame;
	enum side side;
};

struct comparison {
	struct profile *diff;
	const struct profile *profiles[SIDES];
	uint32_t *frames[SIDES]; /* From each profile's to the diff's. */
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
	return order ?: COMPARE(left->line, right->line) ?: COMPARE(left->frame, right->frame);
}

static bool is_new_line(const struct member *members, size_t i)
{
	return i == 0 || members[i].line != members[i - 1].line;
}

enum line_match { SAME_LINES, MOVED_LINES, UNRELATED_LINES };

/* If one side's lines are among the other's, the function has not moved. If there are as many, it has moved and they
 * pair up in order. Otherwise only the function as a whole can be compared. */
static enum line_match match_lines(const struct member *after, size_t after_count, const struct member *before,
				   size_t before_count)
{
	size_t after_lines = 0, before_lines = 0, shared = 0;
	for (size_t i = 0; i < before_count; i++)
		before_lines += is_new_line(before, i);
	for (size_t i = 0, other = 0; i < after_count; i++) {
		if (!is_new_line(after, i))
			continue;
		after_lines++;
		while (other < before_count && before[other].line < after[i].line)
			other++;
		shared += other < before_count && before[other].line == after[i].line;
	}
	if (shared == MIN(after_lines, before_lines))
		return SAME_LINES;
	return after_lines == before_lines ? MOVED_LINES : UNRELATED_LINES;
}

static void match_scope(struct comparison *comparison, const struct member *members, size_t count)
{
	size_t after_count = 0;
	while (after_count < count && members[after_count].side == AFTER)
		after_count++;
	const struct member *before = members + after_count;
	enum line_match match = match_lines(members, after_count, before, count - after_count);
	struct frame frame = comparison->profiles[members->side]->frames.items[members->frame];
	for (size_t i = 0, partner = 0; i < count; i++) {
		frame.line = match == UNRELATED_LINES ? 0 : members[i].line;
		if (match == MOVED_LINES && i >= after_count) {
			if (i > after_count && is_new_line(members, i))
				while (!is_new_line(members, ++partner))
					;
			frame.line = members[partner].line;
		}
		comparison->frames[members[i].side][members[i].frame] = profile_add_frame(comparison->diff, &frame);
	}
}

/* Frames that only name a group of sites are in no stack, and would disturb the pairing of lines. */
static bool *find_frames_in_stacks(const struct profile *profile)
{
	bool *used = must_calloc(profile->frames.count, sizeof *used);
	for (size_t i = 1; i < profile->stacks.count; i++)
		used[profile->stacks.items[i].frame] = true;
	return used;
}

static void match_frames(struct comparison *comparison)
{
	AUTO(string_table_deinit) struct string_table scopes = { 0 };
	ARRAY(struct member) members = { 0 };
	for (enum side side = 0; side < SIDES; side++) {
		const struct profile *profile = comparison->profiles[side];
		AUTO_FREE bool *used = find_frames_in_stacks(profile);
		comparison->frames[side] = must_calloc(profile->frames.count, sizeof(uint32_t));
		for (size_t i = 0; i < profile->frames.count; i++) {
			const struct frame *frame = &profile->frames.items[i];
			if (used[i])
				*ARRAY_APPEND(&members) =
					(struct member){ scope_of(&scopes, frame), frame->line, i, side };
		}
	}
	ARRAY_SORT(&members, compare_members);
	for (size_t first = 0, end = 0; first < members.count; first = end) {
		while (end < members.count && members.items[end].scope == members.items[first].scope)
			end++;
		match_scope(comparison, &members.items[first], end - first);
	}
	free(members.items);
}

static const char *copy_text(struct profile *diff, const char *text)
{
	return profile_intern(diff, text, strlen(text));
}

static void add_rows(struct profile *diff, const struct profile *profile, const uint32_t *frames, int sign)
{
	AUTO_FREE uint32_t *stacks = must_calloc(profile->stacks.count, sizeof *stacks);
	AUTO_FREE uint32_t *sites = must_calloc(profile->sites.count, sizeof *sites);
	for (size_t i = 1; i < profile->stacks.count; i++) {
		const struct stack *stack = &profile->stacks.items[i];
		stacks[i] = profile_add_stack(diff, stacks[stack->parent], frames[stack->frame]);
	}
	for (size_t i = 0; i < profile->rows.count; i++) {
		const struct row *row = &profile->rows.items[i];
		uint32_t index = profile_add_row(diff, stacks[row->stack]);
		costs_add(&diff->rows.items[index].costs, &row->costs, sign);
		sites[row->site] = diff->rows.items[index].site;
	}
	for (size_t i = 0; i < profile->sizes.count; i++) {
		const struct size_count *size = &profile->sizes.items[i];
		*ARRAY_APPEND(&diff->sizes) =
			(struct size_count){ size->size, sign * size->allocations, sites[size->site] };
	}
}

static void add_the_rest(struct profile *diff, const struct profile *profile, int sign)
{
	for (size_t i = 0; i < profile->threads.count; i++) {
		const struct thread *thread = &profile->threads.items[i];
		costs_add(&profile_add_thread(diff, thread->name)->costs, &thread->costs, sign);
	}
	for (size_t i = 0; i < profile->inputs.count; i++) {
		struct input input = profile->inputs.items[i];
		input.path = copy_text(diff, input.path);
		input.command = copy_text(diff, input.command);
		input.end_how = copy_text(diff, input.end_how);
		input.has_lifetimes = false;
		input.baseline = sign < 0;
		*ARRAY_APPEND(&diff->inputs) = input;
	}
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
}

void profile_diff(struct profile *diff, const struct profile *after, const struct profile *before)
{
	struct comparison comparison = { .diff = diff, .profiles = { after, before } };
	diff->is_diff = true;
	diff->grouping = after->grouping;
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
