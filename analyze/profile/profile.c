#include "analyze/profile/profile.h"

#include <string.h>

#include "common/base/cleanup.h"

static void destroy_side(struct profile *side)
{
	if (side)
		profile_deinit(side);
	free(side);
}

static void clear_row_figures(struct profile *profile)
{
	for (enum cost cost = 0; cost < COST_COUNT; cost++)
		packed_array_deinit(&profile->row_costs[cost]);
	packed_array_deinit(&profile->row_grown_bytes);
}

static void clear_inputs(struct profile *profile)
{
	for (size_t i = 0; i < profile->inputs.count; i++)
		timeline_deinit(&profile->inputs.items[i].timeline);
	profile->inputs.count = profile->runs.count = 0;
}

void profile_deinit(struct profile *profile)
{
	destroy_side(profile->after);
	destroy_side(profile->before);
	free(profile->frames.items);
	free(profile->stacks.items);
	free(profile->rows.items);
	packed_array_deinit(&profile->row_site_steps);
	packed_array_deinit(&profile->row_own_steps);
	clear_row_figures(profile);
	free(profile->sites.items);
	free(profile->threads.items);
	free(profile->sizes.items);
	free(profile->thread_rows.items);
	free(profile->lost_samples.items);
	free(profile->notes.items);
	free(profile->suppressions.items);
	clear_inputs(profile);
	free(profile->inputs.items);
	free(profile->runs.items);
	free(profile->modules.items);
	for (size_t i = 0; i < profile->slices.count; i++)
		slices_deinit(&profile->slices.items[i]);
	free(profile->slices.items);
	free(profile->rows_of_after);
	free(profile->rows_of_before);
	timeline_deinit(&profile->timeline);
	history_deinit(&profile->history);
	string_table_deinit(&profile->strings);
	pair_map_deinit(&profile->source_ids);
	pair_map_deinit(&profile->frame_ids);
	pair_map_deinit(&profile->site_ids);
	free(profile->stack_slots);
	free(profile->searched_path.items);
	free(profile->unsearched_nodes.items);
	pair_map_deinit(&profile->thread_ids);
	pair_map_deinit(&profile->module_ids);
	*profile = (struct profile){ 0 };
}

void lifetimes_add(struct lifetimes *sum, const struct lifetimes *lifetimes)
{
	sum->frees += lifetimes->frees;
	sum->total_ms += lifetimes->total_ms;
	sum->total_generations += lifetimes->total_generations;
	sum->longest_ms = MAX(sum->longest_ms, lifetimes->longest_ms);
	sum->longest_generations = MAX(sum->longest_generations, lifetimes->longest_generations);
}

bool profile_is_complete(const struct profile *profile)
{
	for (size_t i = 0; i < profile->inputs.count; i++)
		if (!profile->inputs.items[i].complete && !profile->inputs.items[i].outside_window)
			return false;
	return true;
}

bool profile_is_scanned(const struct profile *profile)
{
	for (size_t i = 0; i < profile->inputs.count; i++)
		if (!profile->inputs.items[i].scanned)
			return false;
	return profile->inputs.count > 0;
}

bool profile_knows_resident_sites(const struct profile *profile)
{
	for (size_t i = 0; i < profile->inputs.count; i++)
		if (!profile->inputs.items[i].has_resident_sites)
			return false;
	return profile_is_scanned(profile);
}

bool profile_is_sampled(const struct profile *profile)
{
	for (size_t i = 0; i < profile->inputs.count; i++)
		if (profile->inputs.items[i].sample_bytes)
			return true;
	return false;
}

const char **profile_lost_samples_by_site(const struct profile *profile)
{
	const char **samples = must_calloc(profile->sites.count, sizeof *samples);
	for (size_t i = profile->lost_samples.count; i-- > 0;) {
		const struct row *row = &profile->rows.items[profile->lost_samples.items[i].row];
		if (row_cost(profile, row, COST_LOST_BLOCKS))
			samples[row->site] = profile->lost_samples.items[i].hex;
	}
	return samples;
}

const char *profile_intern(struct profile *profile, const char *text, size_t length)
{
	return string_table_text(&profile->strings, string_table_intern(&profile->strings, text, length));
}

uint32_t profile_string_id(struct profile *profile, const char *text)
{
	return string_table_intern(&profile->strings, text, strlen(text));
}

uint32_t profile_add_frame(struct profile *profile, const struct frame *frame)
{
	struct frame_names names = { profile_string_id(profile, frame->function),
				     profile_string_id(profile, frame->file),
				     profile_string_id(profile, frame->module) };
	return profile_add_named_frame(profile, frame, names);
}

uint32_t profile_add_named_frame(struct profile *profile, const struct frame *frame, struct frame_names names)
{
	uint32_t source = pair_map_get(&profile->source_ids, names.file, names.module);
	if (!source)
		pair_map_set(&profile->source_ids, names.file, names.module, source = profile->source_ids.count + 1);
	uint64_t scope = (uint64_t)names.function << 32 | source;
	uint32_t id = pair_map_get(&profile->frame_ids, scope, frame->line);
	if (id)
		return id - 1;
	struct frame added = { .function = string_table_text(&profile->strings, names.function),
			       .file = string_table_text(&profile->strings, names.file),
			       .module = string_table_text(&profile->strings, names.module),
			       .line = frame->line,
			       .unnamed = frame->unnamed,
			       .script = frame->script,
			       .author = frame->author };
	frame_classify(&added, profile->rules, profile->program ?: "");
	if ((added.is_process = strcmp(added.module, MODULE_OF_PROCESS) == 0)) {
		added.wrapper = true;
		added.origin = ORIGIN_FOREIGN;
	}
	if (!added.script)
		profile->highest_origin = MAX(profile->highest_origin, added.origin);
	*ARRAY_APPEND(&profile->frames) = added;
	profile->has_scripts |= added.script;
	profile->ruby_signs |= added.ruby_signs;
	pair_map_set(&profile->frame_ids, scope, added.line, profile->frames.count);
	return profile->frames.count - 1;
}

static uint32_t hash_of_node(uint32_t parent, uint32_t frame)
{
	uint64_t hash = ((uint64_t)parent << 32 | frame) * 0x9e3779b97f4a7c15;
	return (hash ^ hash >> 32) * 0x9e3779b97f4a7c15 >> 32;
}

static void grow_stack_slots(struct profile *profile)
{
	AUTO_FREE struct stack_slot *old = profile->stack_slots;
	size_t old_count = profile->stack_slot_count, count = MAX(old_count * 2, 64);
	struct stack_slot *slots = must_calloc_populated(count, sizeof *slots);
	for (size_t i = 0; i < old_count; i++) {
		if (!old[i].node)
			continue;
		size_t at = old[i].hash;
		while (slots[at & (count - 1)].node)
			at++;
		slots[at & (count - 1)] = old[i];
	}
	profile->stack_slots = slots;
	profile->stack_slot_count = count;
}

/* The slot of the node, or the empty one where it would go, which is given the node's hash. The caller fills in the
 * node. */
static struct stack_slot *claim_stack_slot(struct profile *profile, uint32_t parent, uint32_t frame)
{
	if (profile->used_stack_slots * 4 >= profile->stack_slot_count * 3)
		grow_stack_slots(profile);
	const struct stack *stacks = profile->stacks.items;
	uint32_t hash = hash_of_node(parent, frame);
	for (size_t at = hash;; at++) {
		struct stack_slot *slot = &profile->stack_slots[at & (profile->stack_slot_count - 1)];
		if (!slot->node) {
			profile->used_stack_slots++;
			slot->hash = hash;
			return slot;
		}
		if (slot->hash == hash && stacks[slot->node].parent == parent && stacks[slot->node].frame == frame)
			return slot;
	}
}

uint32_t profile_add_any_stack(struct profile *profile, uint32_t parent, uint32_t frame)
{
	if (!profile->stacks.count)
		*ARRAY_APPEND(&profile->stacks) = (struct stack){ 0 };
	uint32_t next = parent + 1;
	if (next == profile->stacks.count)
		return profile_append_stack(profile, parent, frame);
	if (profile->stacks.items[next].parent == parent && profile->stacks.items[next].frame == frame)
		return next;
	struct stack *caller = &profile->stacks.items[parent];
	if (!caller->has_row && !caller->link) {
		caller->link = profile->stacks.count;
		return profile_append_stack(profile, parent, frame);
	}
	if (!caller->has_row && profile->stacks.items[caller->link].frame == frame)
		return caller->link;
	struct stack_slot *slot = claim_stack_slot(profile, parent, frame);
	return slot->node ?: (slot->node = profile_append_stack(profile, parent, frame));
}

void profile_link_row(struct profile *profile, uint32_t stack, uint32_t row)
{
	struct stack *node = &profile->stacks.items[stack];
	if (node->link)
		claim_stack_slot(profile, stack, profile->stacks.items[node->link].frame)->node = node->link;
	node->link = row;
	node->has_row = true;
}

struct thread *profile_add_thread(struct profile *profile, const char *name)
{
	uint32_t name_id = profile_string_id(profile, name), id = pair_map_get(&profile->thread_ids, 0, name_id);
	if (!id) {
		*ARRAY_APPEND(&profile->threads) =
			(struct thread){ .name = string_table_text(&profile->strings, name_id) };
		pair_map_set(&profile->thread_ids, 0, name_id, id = profile->threads.count);
	}
	return &profile->threads.items[id - 1];
}

void profile_add_module(struct profile *profile, struct module_file module)
{
	uint32_t build_id = profile_string_id(profile, module.build_id);
	if (pair_map_get(&profile->module_ids, (uintptr_t)module.path, build_id))
		return;
	*ARRAY_APPEND(&profile->modules) = module;
	pair_map_set(&profile->module_ids, (uintptr_t)module.path, build_id, profile->modules.count);
}

static int64_t rate_of(const struct profile *profile, enum cost cost)
{
	int64_t calls = profile->totals.of[cost] + profile->filtered_out.of[cost];
	return profile->duration_ms > 0 ? calls * 1000 / profile->duration_ms : 0;
}

struct call_rates profile_call_rates(const struct profile *profile)
{
	if (profile->is_diff)
		return profile->rate_changes;
	return (struct call_rates){ rate_of(profile, COST_ALLOCATIONS), rate_of(profile, COST_TEMPORARY) };
}

void profile_add_run(struct profile *profile, const struct input *run)
{
	struct input *added = ARRAY_APPEND(&profile->runs);
	*added = *run;
	added->timeline = (struct timeline){ 0 };
	profile->duration_ms = MAX(profile->duration_ms, (int64_t)(run->to_ms - run->from_ms));
	if (profile->runs.count > 1) {
		timeline_deinit(&profile->timeline);
		history_deinit(&profile->history);
	}
}

struct suppression_use *profile_add_suppression(struct profile *profile, const char *pattern)
{
	pattern = profile_intern(profile, pattern, strlen(pattern));
	size_t i = 0;
	while (i < profile->suppressions.count && profile->suppressions.items[i].pattern != pattern)
		i++;
	if (i == profile->suppressions.count)
		*ARRAY_APPEND(&profile->suppressions) = (struct suppression_use){ .pattern = pattern };
	return &profile->suppressions.items[i];
}

void profile_add_note(struct profile *profile, bool warning, const char *format, ...)
{
	AUTO_FREE char *text = FORMAT_ARGUMENTS(format);
	struct note note = { warning, profile_intern(profile, text, strlen(text)) };
	for (size_t i = 0; i < profile->notes.count; i++)
		if (profile->notes.items[i].text == note.text)
			return;
	*ARRAY_APPEND(&profile->notes) = note;
}

struct costs row_costs(const struct profile *profile, const struct row *row)
{
	struct costs costs;
	for (enum cost cost = 0; cost < COST_COUNT; cost++)
		costs.of[cost] = row_cost(profile, row, cost);
	return costs;
}

void profile_sum_up(struct profile *profile)
{
	if (!profile->stacks.count)
		*ARRAY_APPEND(&profile->stacks) = (struct stack){ 0 };
	profile->totals = (struct costs){ 0 };
	for (size_t i = 0; i < profile->sites.count; i++)
		profile->sites.items[i].costs = (struct costs){ 0 };
	for (size_t i = 0; i < profile->rows.count; i++) {
		const struct row *row = &profile->rows.items[i];
		struct costs costs = row_costs(profile, row);
		costs_add(&profile->sites.items[row->site].costs, &costs, 1);
		costs_add(&profile->totals, &costs, 1);
	}
}

void profile_clear_figures(struct profile *profile)
{
	clear_row_figures(profile);
	for (size_t i = 0; i < profile->rows.count; i++) {
		struct row *row = &profile->rows.items[i];
		*row = (struct row){ .stack = row->stack, .site = row->site, .has_own_line = row->has_own_line };
	}
	for (size_t i = 0; i < profile->sites.count; i++) {
		struct site *site = &profile->sites.items[i];
		*site = (struct site){
			.frame = site->frame, .own = site->own, .process = site->process, .merged = site->merged
		};
	}
	for (size_t i = 0; i < profile->threads.count; i++)
		profile->threads.items[i].costs = (struct costs){ 0 };
	profile->sizes.count = profile->lost_samples.count = profile->notes.count = 0;
	profile->thread_rows.count = profile->suppressions.count = 0;
	clear_inputs(profile);
	timeline_deinit(&profile->timeline);
	history_deinit(&profile->history);
	profile->totals = profile->filtered_out = (struct costs){ 0 };
	profile->suppressed_bytes = profile->peak_resident_bytes = profile->duration_ms = 0;
}
