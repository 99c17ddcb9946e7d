#include "common/allocators/planner.h"

#include "common/allocators/code_flow.h"
#include "common/base/cleanup.h"
#include "common/base/macros.h"

enum { SMALL_GAP_BYTES = 16, MAX_RANGES = 1024 };

struct draft {
	const struct elf_file *file;
	struct found_entries found;
	struct trampolines trampolines;
	ARRAY(struct plan_entry) entries;
	struct ranges own_code;
};

static void draft_deinit(struct draft *draft)
{
	found_entries_deinit(&draft->found);
	buffer_deinit(&draft->trampolines.code);
	free(draft->trampolines.fixups.items);
	free(draft->trampolines.origins.items);
	free(draft->trampolines.taken.items);
	free(draft->entries.items);
	ranges_deinit(&draft->own_code);
	elf_file_close((struct elf_file *)draft->file);
}

void module_plan_deinit(struct module_plan *plan)
{
	buffer_deinit(&plan->bytes);
}

static bool add_entry(struct draft *draft, const struct found_entry *found, bool is_conventional,
		      struct module_plan *plan)
{
	AUTO(function_body_deinit) struct function_body body;
	function_body_read(&body, draft->file, found->address, found->bytes);
	struct plan_entry *entry = memset(ARRAY_APPEND(&draft->entries), 0, sizeof *entry);
	entry->address = found->address;
	entry->shape = found->shape;
	/* Only for the well-known allocators are all paths known to be ones that the compiler has counted. */
	entry->keeps_registers =
		!is_conventional && (!found->is_well_known || !code_flow_calls_out(draft->file, found->address));
	struct error problem;
	if (!trampoline_add(&draft->trampolines, draft->file, &body, entry, &problem))
		return fail(&plan->refusal,
			    "has %s built in that cannot be hooked: %.100s %.200s. Build it with "
			    "-fpatchable-function-entry=5 or as a shared library, or leave it out with --hook none",
			    draft->found.allocator, found->name, problem.text);
	if (entry->needs_one_thread)
		error_set(
			&plan->refusal_of_attach,
			"has %s built in that cannot be hooked while it runs: no one instruction at the start of %.100s "
			"has room for a jump. Start it under heaptrack, or leave the allocator out with --hook none",
			draft->found.allocator, found->name);
	return true;
}

/* Small functions come first, since they have the least choice of padding. */
static int compare_sizes(const void *left, const void *right)
{
	const struct found_entry *a = left, *b = right;
	return COMPARE(a->bytes, b->bytes) ?: COMPARE(a->address, b->address);
}

/* `is_conventional` says that callers count on no more than the calling convention. */
static bool add_entries(struct draft *draft, bool is_conventional, struct module_plan *plan)
{
	struct error problem;
	if (!decoder_load(&problem))
		return fail(&plan->refusal, "has %s built in, but %.200s", draft->found.allocator, problem.text);
	ARRAY_SORT(&draft->found.entries, compare_sizes);
	for (size_t i = 0; i < draft->found.entries.count; i++)
		if (!add_entry(draft, &draft->found.entries.items[i], is_conventional, plan))
			return false;
	return true;
}

static void find_own_code(struct draft *draft)
{
	size_t count = draft->entries.count;
	AUTO_FREE uint64_t *addresses = must_calloc(count + 1, sizeof *addresses);
	for (size_t i = 0; i < count; i++)
		addresses[i] = draft->entries.items[i].address;
	addresses[count] = draft->found.mapper;
	code_flow_add_reach(draft->file, addresses, count + (draft->found.mapper != 0), &draft->own_code);
	/* Gaps are mostly padding, and the cases of switches. */
	for (uint64_t gap = SMALL_GAP_BYTES; gap == SMALL_GAP_BYTES || draft->own_code.list.count > MAX_RANGES;
	     gap *= 2) {
		struct range *ranges = draft->own_code.list.items;
		for (size_t i = 1; i < draft->own_code.list.count; i++)
			if (ranges[i].start - ranges[i - 1].end < gap)
				ranges[i - 1].end = ranges[i].start;
		ranges_settle(&draft->own_code);
	}
}

/* ClickHouse compares its code in memory with this hash when it starts, and ends if they differ. */
static bool checks_itself(const struct elf_file *file)
{
	return elf_file_has_section(file, ".clickhouse.hash") || elf_file_has_section(file, ".note.ClickHouse.hash");
}

/* An allocator in the same file as its callers, or linked with link-time optimisation, may be inlined into them all. */
static void warn_if_never_called(const struct draft *draft, struct module_plan *plan)
{
	AUTO(ranges_deinit) struct ranges bodies = { 0 };
	const struct found_entry *first = draft->found.entries.items, *end = first + draft->found.entries.count;
	for (const struct found_entry *entry = first; entry < end; entry++)
		ranges_add(&bodies, entry->address, entry->address + entry->bytes);
	ranges_settle(&bodies);
	bool allocates = false, frees = false;
	for (const struct found_entry *entry = first; entry < end; entry++) {
		bool *is_called = entry->shape.action == ENTRY_FREES ? &frees : &allocates;
		*is_called = *is_called || entry->is_well_known || entry->is_named ||
			     code_refers_to(draft->file, entry->address, &bodies);
	}
	if (!allocates || !frees)
		error_set(
			&plan->warning,
			"it has %s, but its code never calls that to %s. If the compiler has inlined those calls, they are "
			"not seen; give the allocator's functions the attribute noipa",
			draft->found.allocator, allocates ? "free" : "allocate");
}

#define APPEND_ITEMS(buffer, array) \
	((array).count ? buffer_append(buffer, (array).items, (array).count * sizeof *(array).items) : (void)0)

static void write_plan(const struct draft *draft, struct buffer *bytes)
{
	_Static_assert(sizeof(struct range) == sizeof(struct plan_range), "ranges are sent as they are");
	const struct trampolines *trampolines = &draft->trampolines;
	struct plan *plan = memset(buffer_reserve(bytes, sizeof *plan), 0, sizeof *plan);
	plan->usable_size = draft->found.usable_size;
	plan->checks_itself = checks_itself(draft->file);
	plan->entry_count = draft->entries.count;
	plan->origin_count = trampolines->origins.count;
	plan->range_count = draft->own_code.list.count;
	plan->fixup_count = trampolines->fixups.count;
	plan->code_bytes = trampolines->code.length;
	bytes->length = sizeof *plan;
	APPEND_ITEMS(bytes, draft->entries);
	APPEND_ITEMS(bytes, trampolines->origins);
	APPEND_ITEMS(bytes, draft->own_code.list);
	APPEND_ITEMS(bytes, trampolines->fixups);
	buffer_append(bytes, trampolines->code.bytes, trampolines->code.length);
	buffer_append(bytes, &(uint64_t){ 0 }, -bytes->length % sizeof(uint64_t));
	((struct plan *)bytes->bytes)->bytes = bytes->length;
}

void planner_plan_program(struct module_plan *plan, int fd, const struct program_request *request)
{
	AUTO(draft_deinit) struct draft draft = { .file = elf_file_open(fd, request->places.root_fd, request->path) };
	struct error problem;
	if (!draft.file)
		return;
	if (!entry_search_program(&draft.found, draft.file, request->named, &request->places, &problem)) {
		plan->refusal = problem;
		return;
	}
	plan->allocator = draft.found.allocator;
	plan->role = draft.found.role;
	plan->warning = draft.found.warning;
	if (!draft.found.entries.count || !add_entries(&draft, false, plan))
		return;
	if (checks_itself(draft.file))
		error_set(&plan->refusal_of_launch,
			  "has %s built in, and would not start with hooks in its code, which it checks; "
			  "attach with -p once it has started",
			  draft.found.allocator);
	if (request->only_checks)
		return;
	warn_if_never_called(&draft, plan);
	find_own_code(&draft);
	write_plan(&draft, &plan->bytes);
}

void planner_plan_library(struct module_plan *plan, int fd)
{
	AUTO(draft_deinit) struct draft draft = { .file = elf_file_open(fd, -1, "") };
	if (!draft.file || !entry_search_library(&draft.found, draft.file, &plan->refusal))
		return;
	bool is_allocator = draft.found.allocator != NULL;
	plan->allocator = draft.found.allocator = draft.found.allocator ?: "the C++ runtime";
	if (!add_entries(&draft, !is_allocator || draft.found.role != ALLOCATOR_NONE_KNOWN, plan))
		return;
	if (is_allocator)
		ranges_add(&draft.own_code, 0, module_end(draft.file));
	/* An exception leaves the runtime's operator new without passing its hook, so no more than that may count. */
	for (size_t i = 0; !is_allocator && i < draft.found.entries.count; i++)
		ranges_add(&draft.own_code, draft.found.entries.items[i].address,
			   draft.found.entries.items[i].address + draft.found.entries.items[i].bytes);
	ranges_settle(&draft.own_code);
	write_plan(&draft, &plan->bytes);
}

void planner_check_library(struct module_plan *plan, int fd)
{
	AUTO(draft_deinit) struct draft draft = { .file = elf_file_open(fd, -1, "") };
	if (draft.file && entry_search_library(&draft.found, draft.file, &plan->refusal))
		plan->warning = draft.found.warning;
}
