#include "common/allocators/code_flow.h"

#include "common/base/cleanup.h"
#include "common/base/pair_map.h"

enum {
	MAX_INSTRUCTIONS = 1 << 19,
	MAX_FUNCTION_BYTES = 1 << 20,
	FUNCTION_ALIGNMENT = 16,
	LARGEST_ALIGNMENT = 64,
	RELAY_REACH_BYTES = 160
};

/* A search in order of distance. It takes each run of instructions up to a jump or a return at once. */
struct search {
	const struct elf_file *file;
	/* Returns false to end the search. */
	bool (*visit)(struct search *search, const struct instruction *instruction);
	const void *context;
	struct plan_range skipped; /* It goes neither here nor into calls, unless this is empty. */
	struct ranges *reach;      /* May be NULL. */
	ARRAY(uint64_t) starts;
	struct pair_map seen; /* Words of 32 bits, each for as many addresses. */
	size_t next, instruction_count;
};

static void search_deinit(struct search *search)
{
	free(search->starts.items);
	pair_map_deinit(&search->seen);
}

static bool is_new(struct search *search, uint64_t address)
{
	uint32_t word = pair_map_get(&search->seen, address / 32, 0), bit = UINT32_C(1) << address % 32;
	if (word & bit || address - search->skipped.start < search->skipped.end - search->skipped.start)
		return false;
	pair_map_set(&search->seen, address / 32, 0, word | bit);
	return search->instruction_count++ < MAX_INSTRUCTIONS;
}

/* A call that is the last instruction of its function does not come back. Any other function may follow it. */
static bool never_returns(const struct elf_file *file, const struct instruction *instruction)
{
	return (instruction->flow == FLOW_CALL || instruction->flow == FLOW_INDIRECT_CALL) &&
	       (module_function_before(file, instruction->address).end == instruction->end ||
		module_starts_function(file, instruction->end));
}

/* Returns whether a visit ended it. */
static bool search_run(struct search *search)
{
	while (search->next < search->starts.count) {
		uint64_t start = search->starts.items[search->next++];
		struct instruction last = { .end = start }, next;
		while (flow_goes_on(last.flow) && is_new(search, last.end) &&
		       instruction_decode(search->file, last.end, &next)) {
			if (search->visit && !search->visit(search, &next))
				return true;
			if (next.flow == FLOW_JUMP || next.flow == FLOW_BRANCH ||
			    (next.flow == FLOW_CALL && !search->skipped.end))
				*ARRAY_APPEND(&search->starts) = next.target;
			last = next;
			if (never_returns(search->file, &next))
				break;
		}
		if (search->reach)
			ranges_add(search->reach, start, last.end);
	}
	return false;
}

void code_flow_add_reach(const struct elf_file *file, const uint64_t *functions, size_t count, struct ranges *reach)
{
	AUTO(search_deinit) struct search search = { file, .reach = reach };
	for (size_t i = 0; i < count; i++)
		*ARRAY_APPEND(&search.starts) = functions[i];
	search_run(&search);
	ranges_settle(reach);
}

/* An indirect jump without a known slot may be that of a switch. */
static bool leaves_module(const struct instruction *instruction)
{
	return instruction->flow == FLOW_INDIRECT_CALL ||
	       (instruction->flow == FLOW_INDIRECT_JUMP && instruction->target);
}

static bool stays_inside(UNUSED struct search *search, const struct instruction *instruction)
{
	return !leaves_module(instruction);
}

bool code_flow_calls_out(const struct elf_file *file, uint64_t function)
{
	AUTO(search_deinit) struct search search = { file, .visit = stays_inside };
	*ARRAY_APPEND(&search.starts) = function;
	return search_run(&search);
}

static bool avoids_import(struct search *search, const struct instruction *instruction)
{
	bool (*const *is_wanted)(const char *) = search->context;
	const char *name = leaves_module(instruction) && instruction->target
				   ? module_import_at(search->file, instruction->target)
				   : NULL;
	return !name || !(*is_wanted)(name);
}

bool code_flow_calls_import(const struct elf_file *file, uint64_t function, bool (*is_wanted)(const char *name))
{
	AUTO(search_deinit) struct search search = { file, avoids_import, .context = &is_wanted };
	*ARRAY_APPEND(&search.starts) = function;
	return search_run(&search);
}

static uint64_t end_of_padding(const struct elf_file *file, uint64_t start, uint64_t limit)
{
	struct instruction next;
	while (instruction_decode(file, start, &next) && next.flow == FLOW_PADDING && next.end <= limit)
		start = next.end;
	return start;
}

static void add_padding_after(struct function_body *body, const struct elf_file *file, uint64_t start)
{
	uint64_t end = end_of_padding(file, start, ALIGN_UP(start, FUNCTION_ALIGNMENT));
	if (end % sizeof(uint64_t) || end == start)
		end = module_end_of_gap(file, start);
	if (end > start)
		*ARRAY_APPEND(&body->padding) = (struct plan_range){ start, end };
}

/* Handwritten code may run on through the filler into the next function. Code cannot be read backwards, so this tries
 * the lengths that returns, jumps and calls have. */
static bool ends_in_jump(const struct elf_file *file, uint64_t end)
{
	struct instruction last;
	for (unsigned length = 1; length <= 6; length++)
		if (instruction_decode(file, end - length, &last) && last.end == end &&
		    (!flow_goes_on(last.flow) || last.flow == FLOW_CALL || last.flow == FLOW_INDIRECT_CALL))
			return true;
	return false;
}

/* Filler between two functions. Code without unwind tables may lie there too, so it must also look like filler. */
static void add_padding_before(struct function_body *body, const struct elf_file *file, uint64_t function)
{
	uint64_t previous_end = module_function_before(file, function - 1).end;
	bool follows_end = function - previous_end < LARGEST_ALIGNMENT && ends_in_jump(file, previous_end);
	for (uint64_t start = MAX(previous_end, function - (FUNCTION_ALIGNMENT - 1)); start < function; start++) {
		if (end_of_padding(file, start, function) == function && (follows_end || ends_in_jump(file, start))) {
			*ARRAY_APPEND(&body->padding) = (struct plan_range){ start, function };
			return;
		}
	}
}

static void add_padding_of_neighbours(struct function_body *body, const struct elf_file *file)
{
	uint64_t first = ALIGN_UP(body->start - MIN(body->start, RELAY_REACH_BYTES), FUNCTION_ALIGNMENT);
	for (uint64_t function = first; function <= body->start + RELAY_REACH_BYTES; function += FUNCTION_ALIGNMENT)
		if (function == body->start || module_starts_function(file, function))
			add_padding_before(body, file, function);
}

static bool note_branch(struct search *search, const struct instruction *instruction)
{
	struct function_body *body = (struct function_body *)search->context;
	if (instruction->flow == FLOW_JUMP || instruction->flow == FLOW_BRANCH)
		*ARRAY_APPEND(&body->branches) = *instruction;
	return true;
}

/* Compilers move the rare paths of a function elsewhere, and those jump back into it. */
static void add_distant_branches(struct function_body *body, const struct elf_file *file)
{
	enum { MOST_INSTRUCTIONS = 1024 };
	AUTO(search_deinit)
	struct search search = { file,
				 note_branch,
				 body,
				 { body->start, body->end },
				 .instruction_count = MAX_INSTRUCTIONS - MOST_INSTRUCTIONS };
	for (size_t i = 0; i < body->branches.count; i++)
		*ARRAY_APPEND(&search.starts) = body->branches.items[i].target;
	search_run(&search);
}

static void drop_padding_that_runs(struct function_body *body)
{
	for (size_t i = 0; i < body->padding.count; i++) {
		struct plan_range *room = &body->padding.items[i];
		for (size_t k = 0; k < body->branches.count; k++)
			if (body->branches.items[k].target - room->start < room->end - room->start)
				room->end = room->start;
	}
}

void function_body_read(struct function_body *body, const struct elf_file *file, uint64_t start, uint64_t bytes)
{
	enum { NEAR_BYTES = 4096 };
	*body = (struct function_body){ .start = start, .end = start };
	uint64_t limit = start + (bytes ? MIN(bytes, MAX_FUNCTION_BYTES) : MAX_FUNCTION_BYTES), furthest = start;
	for (struct instruction next; body->end < limit && instruction_decode(file, body->end, &next);) {
		body->end = next.end;
		if (next.flow == FLOW_JUMP || next.flow == FLOW_BRANCH)
			*ARRAY_APPEND(&body->branches) = next;
		if (next.flow == FLOW_BRANCH && next.target - next.end < NEAR_BYTES)
			furthest = MAX(furthest, next.target);
		if (!flow_goes_on(next.flow) && next.end - start < RELAY_REACH_BYTES)
			add_padding_after(body, file, next.end);
		if (!bytes && !flow_goes_on(next.flow) && next.end > furthest)
			break;
	}
	add_padding_of_neighbours(body, file);
	add_distant_branches(body, file);
	drop_padding_that_runs(body);
}

void function_body_deinit(struct function_body *body)
{
	free(body->branches.items);
	free(body->padding.items);
}
