/* Chooses the instruction that a jump replaces, and writes the trampoline that it leads to. A trampoline has two parts:
 * one goes from there to the hook, and the other is the real function for the hook to call. */
#include "common/allocators/platform/x86_64/prologue.h"
#include "common/base/macros.h"

enum {
	JUMP = 0xe9,
	JUMP_BYTES = 5,
	SHORT_JUMP = 0xeb,
	SHORT_JUMP_BYTES = 2,
	CACHE_LINE_BYTES = 64,
	MAX_COPIED_BYTES = 256,
	/* What makes one site worse than another, in the order of weight. Each instruction to undo adds 1. */
	COST_OF_RELAY = 8,
	COST_OF_SPLIT_WORD = 32,
	COST_OF_SPLIT_FETCH = 64,
	COST_OF_CALL = 128,
	COST_OF_SEVERAL = 256,
	COST_IMPOSSIBLE = 512,
};

struct site {
	size_t undone; /* The instructions before it. */
	uint64_t address, relay;
	uint64_t copy_end; /* The real function goes on from here. */
	unsigned cost;
};

struct job {
	struct trampolines *trampolines;
	const struct elf_file *file;
	const struct function_body *body;
	struct plan_entry *entry;
	struct prologue prologue;
	const char *obstacle; /* The name of an instruction that could not be moved. */
};

static bool is_taken(const struct job *job, uint64_t start, uint64_t end)
{
	for (size_t i = 0; i < job->trampolines->taken.count; i++)
		if (job->trampolines->taken.items[i].start < end && start < job->trampolines->taken.items[i].end)
			return true;
	return false;
}

/* Whether a branch leads past the entry to somewhere before `end`. */
static bool is_branched_into(const struct function_body *body, uint64_t end)
{
	for (size_t i = 0; i < body->branches.count; i++)
		if (body->branches.items[i].target > body->start && body->branches.items[i].target < end)
			return true;
	return false;
}

/* The end of an instruction, or of the padding that follows it. */
static uint64_t end_of_room(const struct function_body *body, uint64_t end)
{
	for (size_t i = 0; i < body->padding.count; i++)
		if (body->padding.items[i].start == end)
			return body->padding.items[i].end;
	return end;
}

static bool is_call(const struct instruction *instruction)
{
	return instruction->flow == FLOW_CALL || instruction->flow == FLOW_INDIRECT_CALL;
}

/* Such a store may announce a restartable sequence, which must then follow at once. */
static bool stores_to_thread(const struct full_instruction *instruction)
{
	const ZydisDecodedOperand *first = &instruction->operands[0];
	return first->type == ZYDIS_OPERAND_TYPE_MEMORY && first->mem.segment == ZYDIS_REGISTER_FS &&
	       first->actions == ZYDIS_OPERAND_ACTION_WRITE && first->size == 64;
}

static bool can_move(const struct full_instruction *instruction)
{
	const ZydisDecodedInstruction *details = &instruction->details;
	/* Linkers fill a call that no longer needs the GOT with a prefix for 32-bit addresses, which does nothing
	 * there. */
	if (instruction->basic.flow == FLOW_CALL)
		return true;
	if (details->attributes & ZYDIS_ATTRIB_HAS_ADDRESSSIZE || stores_to_thread(instruction) ||
	    details->meta.category == ZYDIS_CATEGORY_SYSCALL || details->meta.category == ZYDIS_CATEGORY_INTERRUPT)
		return false;
	if (instruction->basic.flow == FLOW_BRANCH)
		return (details->opcode & 0xf0) == (details->opcode_map == ZYDIS_OPCODE_MAP_0F ? 0x80 : 0x70);
	return instruction->basic.flow != FLOW_INDIRECT_CALL || instruction->basic.target;
}

/* A loop that went back to the entry would pass through the hook on each turn. The hook leaves such an inner call by a
 * jump, unless it has to stay on the stack to keep registers; then the whole loop is copied. */
static uint64_t end_of_loops(const struct job *job)
{
	uint64_t end = 0;
	for (size_t i = 0; job->entry->keeps_registers && i < job->body->branches.count; i++) {
		const struct instruction *branch = &job->body->branches.items[i];
		if (branch->target == job->body->start)
			end = MAX(end, branch->address < branch->target ? UINT64_MAX : branch->end);
	}
	return end;
}

/* Extends the copy to the end of an instruction, and adds its cost. */
static bool settle_copy(struct job *job, struct site *site)
{
	uint64_t end = MAX(site->copy_end, end_of_loops(job)), address = job->body->start;
	if (end - address > MAX_COPIED_BYTES || is_taken(job, address, end))
		return false;
	for (struct full_instruction next; address < end; address = next.basic.end) {
		if (!instruction_decode_fully(job->file, address, &next))
			return false;
		if (!can_move(&next) || (is_call(&next.basic) && next.basic.end < end)) {
			job->obstacle = instruction_name(&next);
			return false;
		}
		site->cost += is_call(&next.basic) ? COST_OF_CALL : 0;
	}
	site->copy_end = address;
	return true;
}

static bool is_split(uint64_t address, size_t length, uint64_t unit)
{
	return address / unit != (address + length - 1) / unit;
}

/* Other processors see a store whole if it stays within a cache line. AMD's manual promises it for an aligned word. */
static unsigned cost_of_store(uint64_t address, size_t length)
{
	if (is_split(address, length, CACHE_LINE_BYTES))
		return COST_IMPOSSIBLE;
	return is_split(address, length, 16) ? COST_OF_SPLIT_FETCH : is_split(address, length, 8) * COST_OF_SPLIT_WORD;
}

/* Padding for a long jump that a short one at this address can reach, or 0. */
static uint64_t find_relay(const struct job *job, uint64_t address)
{
	uint64_t next = address + SHORT_JUMP_BYTES;
	for (size_t i = 0; i < job->body->padding.count; i++) {
		struct plan_range room = job->body->padding.items[i];
		for (uint64_t relay = room.start; relay + JUMP_BYTES <= room.end; relay++)
			if (relay - next + 128 < 256 && (relay >= next || relay + JUMP_BYTES <= job->body->start) &&
			    !is_taken(job, relay, relay + JUMP_BYTES))
				return relay;
	}
	return 0;
}

static size_t jump_bytes(const struct site *site)
{
	return site->relay ? SHORT_JUMP_BYTES : JUMP_BYTES;
}

static void consider(struct job *job, struct site site, struct site *best)
{
	uint64_t end = site.address + jump_bytes(&site);
	if (!is_branched_into(job->body, end) && !is_taken(job, site.address, end) && settle_copy(job, &site) &&
	    site.cost < best->cost && (!site.relay || site.relay >= site.copy_end || site.relay < job->body->start))
		*best = site;
}

static void consider_instruction(struct job *job, size_t index, struct site *best)
{
	const struct full_instruction *instruction = &job->prologue.steps[index].instruction;
	struct undo undos[PROLOGUE_MAX_INSTRUCTIONS];
	/* Indirect calls may have to land on this one. */
	if (instruction->details.mnemonic == ZYDIS_MNEMONIC_ENDBR64 || !prologue_undo(&job->prologue, index, undos))
		return;
	uint64_t address = instruction->basic.address, end = instruction->basic.end;
	uint64_t room = end_of_room(job->body, end) - address, relay = find_relay(job, address);
	if (room >= JUMP_BYTES)
		consider(job, (struct site){ index, address, 0, end, index + cost_of_store(address, JUMP_BYTES) },
			 best);
	if (room >= SHORT_JUMP_BYTES && relay)
		consider(job,
			 (struct site){ index, address, relay, end,
					index + COST_OF_RELAY + cost_of_store(address, SHORT_JUMP_BYTES) },
			 best);
}

/* The last resort, for a program that has only just started. */
static void consider_several(struct job *job, struct site *best)
{
	size_t first = job->prologue.steps[0].instruction.details.mnemonic == ZYDIS_MNEMONIC_ENDBR64;
	uint64_t address = first ? job->prologue.steps[0].instruction.basic.end : job->body->start;
	if (first < job->prologue.count && address + JUMP_BYTES <= end_of_room(job->body, job->body->end))
		consider(job,
			 (struct site){ first, address, 0, MIN(address + JUMP_BYTES, job->body->end), COST_OF_SEVERAL },
			 best);
}

static void emit(struct job *job, const void *bytes, size_t length, uint64_t origin)
{
	struct trampolines *trampolines = job->trampolines;
	*ARRAY_APPEND(&trampolines->origins) = (struct plan_origin){ trampolines->code.length, origin };
	buffer_append(&trampolines->code, bytes, length);
}

/* Sets a displacement in the latest instruction, `back` bytes before its end. */
static void aim(struct job *job, size_t back, uint64_t target, bool into_module)
{
	struct buffer *code = &job->trampolines->code;
	uint32_t displacement = (uint32_t)(target - code->length);
	memcpy(code->bytes + code->length - back, &displacement, sizeof displacement);
	if (into_module)
		*ARRAY_APPEND(&job->trampolines->fixups) = code->length - back;
}

#define EMIT(job, text, origin) emit(job, text, sizeof(text) - 1, origin)
#define EMIT_AIMED(job, text, origin, target, into_module) \
	(EMIT(job, text "\0\0\0\0", origin), aim(job, sizeof(uint32_t), target, into_module))

static void emit_way_to_hook(struct job *job, const struct site *site)
{
	struct undo undos[PROLOGUE_MAX_INSTRUCTIONS];
	prologue_undo(&job->prologue, site->undone, undos);
	for (size_t i = site->undone; i-- > 0;)
		if (undos[i].length)
			emit(job, undos[i].bytes, undos[i].length, job->prologue.steps[i].instruction.basic.end);
	uint64_t start = job->body->start, cells = job->entry->cells;
	if (job->entry->keeps_registers) {
		EMIT(job, "\x48\x89\x44\x24\xf0", start);             /* mov %rax,-16(%rsp) */
		EMIT_AIMED(job, "\x48\x8b\x05", start, cells, false); /* mov HOOK(%rip),%rax */
	} else {
		EMIT_AIMED(job, "\xf3\x0f\x7e\x05", start, cells, false); /* movq HOOK(%rip),%xmm0 */
	}
	EMIT_AIMED(job, "\xff\x25", start, cells + offsetof(struct plan_cells, handler),
		   false); /* jmp *HANDLER(%rip) */
}

/* The callee returns into the module, so that exceptions and debuggers find their way. */
static void emit_call(struct job *job, const struct instruction *call)
{
	EMIT(job, "\x48\x89\x44\x24\xf0", call->address);                /* mov %rax,-16(%rsp) */
	EMIT_AIMED(job, "\x48\x8d\x05", call->address, call->end, true); /* lea RETURN(%rip),%rax */
	EMIT(job, "\x50", call->address);                                /* push %rax */
	EMIT(job, "\x48\x8b\x44\x24\xf8", job->body->start);             /* mov -8(%rsp),%rax */
	if (call->flow == FLOW_CALL)
		EMIT_AIMED(job, "\xe9", job->body->start, call->target, true);
	else
		EMIT_AIMED(job, "\xff\x25", job->body->start, call->target, true);
	job->entry->moves_call = true;
}

static void emit_copy(struct job *job, const struct full_instruction *instruction)
{
	const struct instruction *basic = &instruction->basic;
	const ZydisDecodedInstruction *details = &instruction->details;
	if (is_call(basic)) {
		emit_call(job, basic);
	} else if (basic->flow == FLOW_JUMP || basic->flow == FLOW_BRANCH) {
		const uint8_t jump[JUMP_BYTES] = { JUMP }, branch[6] = { 0x0f, 0x80 | (details->opcode & 15) };
		bool is_jump = basic->flow == FLOW_JUMP, loops = basic->target == job->body->start;
		emit(job, is_jump ? jump : branch, is_jump ? sizeof jump : sizeof branch, basic->address);
		aim(job, sizeof(uint32_t), loops ? job->entry->real : basic->target, !loops);
	} else {
		emit(job, instruction->bytes, details->length, basic->address);
		if (details->attributes & ZYDIS_ATTRIB_IS_RELATIVE)
			aim(job, details->length - details->raw.disp.offset, basic->target, true);
	}
}

static struct plan_write long_jump(uint64_t address, uint64_t offset)
{
	struct plan_write write = { address, JUMP_BYTES, true, { JUMP } };
	memcpy(write.bytes + 1, &(uint32_t){ (uint32_t)(offset - (address + JUMP_BYTES)) }, sizeof(uint32_t));
	return write;
}

static void align_code(struct buffer *code)
{
	while (code->length % 16)
		buffer_append(code, "\xcc", 1);
}

static void emit_trampoline(struct job *job, const struct site *site)
{
	struct plan_entry *entry = job->entry;
	struct buffer *code = &job->trampolines->code;
	entry->cells = code->length;
	buffer_append(code, &(struct plan_cells){ 0 }, sizeof(struct plan_cells));
	entry->jump = long_jump(site->relay ?: site->address, code->length);
	if (site->relay) {
		uint8_t distance = (uint8_t)(site->relay - (site->address + SHORT_JUMP_BYTES));
		entry->relay = entry->jump;
		entry->jump = (struct plan_write){ site->address, SHORT_JUMP_BYTES, false, { SHORT_JUMP, distance } };
	}
	emit_way_to_hook(job, site);
	align_code(code);
	entry->real = code->length;
	struct full_instruction next;
	for (uint64_t at = entry->address; at < site->copy_end && instruction_decode_fully(job->file, at, &next);
	     at = next.basic.end)
		emit_copy(job, &next);
	EMIT_AIMED(job, "\xe9", site->copy_end, site->copy_end, true);
	align_code(code);
}

bool trampoline_add(struct trampolines *trampolines, const struct elf_file *file, const struct function_body *body,
		    struct plan_entry *entry, struct error *err)
{
	struct job job = { trampolines, file, body, .entry = entry };
	prologue_read(&job.prologue, file, body, entry->shape);
	if (!job.prologue.count)
		return fail(err, "does not start with an instruction");
	struct site site = { .cost = COST_IMPOSSIBLE };
	for (size_t i = 0; i < job.prologue.count; i++)
		consider_instruction(&job, i, &site);
	consider_several(&job, &site);
	if (site.cost == COST_IMPOSSIBLE && job.obstacle)
		return fail(err, "starts with a `%s` instruction, which cannot be moved", job.obstacle);
	if (site.cost == COST_IMPOSSIBLE)
		return fail(err, is_branched_into(body, body->start + 2 * JUMP_BYTES) || end_of_loops(&job)
					 ? "branches back into its first instructions"
					 : "is too short to hold a jump");
	emit_trampoline(&job, &site);
	entry->needs_one_thread = site.cost >= COST_OF_SEVERAL;
	uint64_t end = MAX(site.copy_end, site.address + jump_bytes(&site));
	const uint8_t *code = job.prologue.steps[0].instruction.bytes;
	entry->checked_bytes = end - entry->address;
	entry->checksum = plan_checksum(code, entry->checked_bytes) +
			  plan_checksum(module_bytes_from(file, site.relay, PF_X).pos, entry->relay.length);
	*ARRAY_APPEND(&trampolines->taken) = (struct plan_range){ entry->address, end };
	if (site.relay)
		*ARRAY_APPEND(&trampolines->taken) = (struct plan_range){ site.relay, site.relay + JUMP_BYTES };
	return true;
}
