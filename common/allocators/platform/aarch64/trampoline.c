/* Writes the trampoline of an entry. It has two parts: one goes to the hook, and the other is the real function for the
 * hook to call. One `b` leads there. It replaces the function's first instruction, or the second if indirect calls may
 * have to land on the first.
 *
 * x16 and x17 are free at a function's entry, because a linker may put a stub that uses them in any call. The library
 * finds by the origins how near the trampolines must lie, so a branch into the module has its target as its origin. */
#include "common/allocators/platform/aarch64/encoding.h"
#include "common/base/macros.h"

enum { MAX_COPIED_INSTRUCTIONS = 64, X16 = 16, X17 = 17 };

#define B UINT32_C(0x14000000)
#define BR UINT32_C(0xd61f0000)
#define ADRP UINT32_C(0x90000000)
#define ADD UINT32_C(0x91000000)
#define LOAD_LITERAL UINT32_C(0x58000000)
#define LOAD_LITERAL_TO_D0 UINT32_C(0x5c000000)
#define IS_VECTOR_LOAD (UINT32_C(1) << 26)
#define SIGN_TO_AUTHENTICATE (UINT32_C(1) << 7)

struct job {
	struct trampolines *trampolines;
	const struct function_body *body;
	struct plan_entry *entry;
	uint64_t site; /* The address of the instruction that is replaced. */
	struct copy {
		struct word word;
		size_t offset;
		size_t branch_end; /* Unless 0, a `b` ends at this offset that leads to another copy. */
	} copies[MAX_COPIED_INSTRUCTIONS];
	size_t count;
};

static uint64_t copy_end(const struct job *job)
{
	return job->body->start + job->count * INSTRUCTION_BYTES;
}

static bool is_taken(const struct job *job)
{
	for (size_t i = 0; i < job->trampolines->taken.count; i++)
		if (job->trampolines->taken.items[i].start < copy_end(job) &&
		    job->body->start < job->trampolines->taken.items[i].end)
			return true;
	return false;
}

/* A loop that went back to the entry would pass through the hook on each turn. The hook leaves such an inner call by a
 * jump, unless it has to stay on the stack to keep registers; then the whole loop is copied. */
static uint64_t end_of_loops(const struct job *job)
{
	uint64_t end = 0;
	for (size_t i = 0; job->entry->keeps_registers && i < job->body->branches.count; i++) {
		const struct instruction *branch = &job->body->branches.items[i];
		if (branch->target >= job->body->start && branch->target <= job->site)
			end = MAX(end, branch->address < branch->target ? UINT64_MAX : branch->end);
	}
	return end;
}

/* The name of an instruction that cannot be moved, or NULL. A callee must return into the module, so that exceptions
 * and debuggers find their way. */
static const char *obstacle_in(const struct word *word)
{
	switch (word->form) {
	case FORM_BL:
		return "bl";
	case FORM_BLR:
		return "blr";
	case FORM_COMPARE_AND_BRANCH:
		return "cb";
	case FORM_SIGN_WITH_PC:
		return "pacm` or `paciasppc";
	case FORM_SYSTEM_CALL:
		return "svc";
	case FORM_LOAD_LITERAL:
		/* No register is known to be free for the address. Kind 3 is a prefetch. */
		return word->bits & IS_VECTOR_LOAD || word->bits >> 30 == 3 || word->destination == ZERO_REGISTER
			       ? "ldr"
			       : NULL;
	default:
		return NULL;
	}
}

static bool read_copies(struct job *job, const struct elf_file *file, struct error *err)
{
	uint64_t start = job->body->start;
	struct word first;
	if (!word_read(file, start, &first))
		return fail(err, "does not start with an instruction");
	job->site = start + (first.form == FORM_BTI || first.form == FORM_SIGN ? INSTRUCTION_BYTES : 0);
	uint64_t end = MAX(job->site + INSTRUCTION_BYTES, end_of_loops(job));
	if (end - start > sizeof(uint32_t[MAX_COPIED_INSTRUCTIONS]))
		return fail(err, "branches back into its first instructions");
	for (; copy_end(job) < end; job->count++) {
		struct word *word = &job->copies[job->count].word;
		if (job->site >= job->body->end || !word_read(file, copy_end(job), word))
			return fail(err, "is too short to hold a jump");
		if (obstacle_in(word))
			return fail(err, "starts with a `%s` instruction, which cannot be moved", obstacle_in(word));
	}
	return !is_taken(job) || fail(err, "shares its first instructions with another function");
}

static size_t here(const struct job *job)
{
	return job->trampolines->code.length;
}

static void emit(struct job *job, uint32_t bits, uint64_t origin)
{
	*ARRAY_APPEND(&job->trampolines->origins) = (struct plan_origin){ here(job), origin };
	buffer_append(&job->trampolines->code, &bits, sizeof bits);
}

/* A distance, as a field of so many bits that counts instructions. It wraps, and the library's correction wraps back.
 */
static uint32_t distance(uint64_t from, uint64_t to, unsigned bits)
{
	return (uint32_t)((to - from) / INSTRUCTION_BYTES) & ((UINT32_C(1) << bits) - 1);
}

static void emit_branch_to_module(struct job *job, uint64_t target)
{
	*ARRAY_APPEND(&job->trampolines->fixups) = here(job);
	emit(job, B | distance(here(job), target, 26), target);
}

static void emit_address(struct job *job, const struct word *word)
{
	uint32_t pages = (uint32_t)(word->target / ADRP_PAGE_BYTES - here(job) / ADRP_PAGE_BYTES);
	uint32_t rest = word->target % ADRP_PAGE_BYTES, number = word->destination;
	*ARRAY_APPEND(&job->trampolines->fixups) = here(job);
	emit(job, ADRP | (pages & 3) << 29 | (pages >> 2 & 0x7ffff) << 5 | number, word->address);
	/* To `add`, that number means the stack pointer. */
	if (rest && number != ZERO_REGISTER)
		emit(job, ADD | rest << 10 | number << 5 | number, word->address);
}

/* A conditional branch reaches too little, so its opposite skips a `b`. */
static void emit_skip(struct job *job, const struct word *word)
{
	enum { ALWAYS = 14, SKIP = 2 << 5 };
	uint32_t others = word->bits & (word->form == FORM_TBZ ? 0xfff8001f : 0xff00001f);
	if (word->form != FORM_B_COND)
		emit(job, (others ^ UINT32_C(1) << 24) | SKIP, word->address);
	else if ((word->bits & 15) < ALWAYS)
		emit(job, (others ^ 1) | SKIP, word->address);
}

static void emit_branch(struct job *job, struct copy *copy)
{
	if (copy->word.form != FORM_B)
		emit_skip(job, &copy->word);
	if (copy->word.target < job->body->start || copy->word.target >= copy_end(job)) {
		emit_branch_to_module(job, copy->word.target);
		return;
	}
	emit(job, B, copy->word.target);
	copy->branch_end = here(job);
}

static void emit_copy(struct job *job, struct copy *copy)
{
	/* Of 32 bits, of 64, and of 32 with their sign. */
	static const uint32_t loads[] = { 0xb9400000, 0xf9400000, 0xb9800000 };
	const struct word *word = &copy->word;
	copy->offset = here(job);
	switch (word->form) {
	case FORM_B:
	case FORM_B_COND:
	case FORM_CBZ:
	case FORM_TBZ:
		emit_branch(job, copy);
		break;
	case FORM_ADR:
	case FORM_ADRP:
		emit_address(job, word);
		break;
	case FORM_LOAD_LITERAL:
		emit_address(job, word);
		emit(job, loads[word->bits >> 30] | word->destination << 5 | word->destination, word->address);
		break;
	default:
		emit(job, word->bits, word->address);
	}
}

static void emit_real_function(struct job *job)
{
	job->entry->real = here(job);
	for (size_t i = 0; i < job->count; i++)
		emit_copy(job, &job->copies[i]);
	enum form last = job->copies[job->count - 1].word.form;
	if (last != FORM_B && last != FORM_BR && last != FORM_RET)
		emit_branch_to_module(job, copy_end(job));
	for (const struct copy *copy = job->copies; copy < job->copies + job->count; copy++) {
		if (!copy->branch_end)
			continue;
		size_t from = copy->branch_end - INSTRUCTION_BYTES;
		size_t to = job->copies[(copy->word.target - job->body->start) / INSTRUCTION_BYTES].offset;
		memcpy(job->trampolines->code.bytes + from, &(uint32_t){ B | distance(from, to, 26) },
		       INSTRUCTION_BYTES);
	}
}

static void emit_way_to_hook(struct job *job)
{
	const struct word *first = &job->copies[0].word;
	uint64_t cells = job->entry->cells, handler = cells + offsetof(struct plan_cells, handler);
	uint32_t load_hook = job->entry->keeps_registers ? LOAD_LITERAL | X17 : LOAD_LITERAL_TO_D0;
	/* The hook gets the return address as the caller gave it. The real function signs it again. */
	if (first->form == FORM_SIGN)
		emit(job, first->bits | SIGN_TO_AUTHENTICATE, job->site);
	emit(job, load_hook | distance(here(job), cells, 19) << 5, first->address);
	emit(job, LOAD_LITERAL | distance(here(job), handler, 19) << 5 | X16, first->address);
	emit(job, BR | X16 << 5, first->address);
}

static void align_code(struct buffer *code)
{
	while (code->length % 16)
		buffer_append(code, &(uint32_t){ 0 }, INSTRUCTION_BYTES); /* udf */
}

bool trampoline_add(struct trampolines *trampolines, const struct elf_file *file, const struct function_body *body,
		    struct plan_entry *entry, struct error *err)
{
	struct job job = { trampolines, body, .entry = entry };
	if (!read_copies(&job, file, err))
		return false;
	entry->cells = here(&job);
	buffer_append(&trampolines->code, &(struct plan_cells){ 0 }, sizeof(struct plan_cells));
	entry->jump = (struct plan_write){ job.site, INSTRUCTION_BYTES, .leads_to_plan = true };
	memcpy(entry->jump.bytes, &(uint32_t){ B | distance(job.site, here(&job), 26) }, INSTRUCTION_BYTES);
	emit_way_to_hook(&job);
	align_code(&trampolines->code);
	emit_real_function(&job);
	align_code(&trampolines->code);
	entry->checked_bytes = copy_end(&job) - entry->address;
	entry->checksum = plan_checksum(module_bytes_from(file, entry->address, PF_X).pos, entry->checked_bytes);
	*ARRAY_APPEND(&trampolines->taken) = (struct plan_range){ entry->address, copy_end(&job) };
	return true;
}
