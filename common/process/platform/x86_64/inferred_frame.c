/* Every way from a place to a return takes the same off the stack, so any one will do. But a call may never return, and
 * the way after it then leads into the next function. The stack is aligned at each call and not at a function's start,
 * which gives such a way away. */
#include "common/process/inferred_frame.h"

#include "common/process/platform/x86_64/inferred_instruction.h"

enum { RAX = 0, RBX = 3, RSP = 4, RBP = 5, RDI = 7, R12 = 12, WORD = 8, PRESERVED = 6, RETURN_COLUMN = 16 };
enum { MAX_INSTRUCTIONS = 20000, MAX_WAYS = 24, SEEN_BITS = 4096, MAX_FRAME_BYTES = 1 << 24, NO_SLOT = INT32_MIN };

/* What a place on the stack is counted from: a register's value at the start. */
enum base { FROM_SP, FROM_FP, UNKNOWN };

struct way {
	uint32_t pc; /* From the start of the code. */
	int32_t sp, fp, highest_sp;
	uint8_t sp_base, fp_base;
	uint8_t call_alignments; /* A bit for each value of sp / WORD % 2 at a call. */
	int32_t slots[PRESERVED];
};

struct __attribute__((may_alias)) search {
	const struct inferred_code *code;
	uint64_t goal; /* If not 0, the ways lead from a function's start to this place, and not to a return. */
	struct way ways[MAX_WAYS];
	size_t way_count, instruction_count;
	uint64_t seen[SEEN_BITS / 64];
};

_Static_assert(sizeof(struct search) <= INFERENCE_ROOM_WORDS * sizeof(uint64_t), "it has room");

enum outcome { GOES_ON, ARRIVES, ENDS };

static bool fetch(const struct inferred_code *code, uint64_t address, struct instruction_parts *parts)
{
	uint8_t bytes[INSTRUCTION_ROOM_BYTES] = { 0 };
	return address >= code->start && address < code->end &&
	       elf_fetch(code->memory, address, bytes, MIN(sizeof bytes, code->end - address)) &&
	       instruction_split(bytes, parts);
}

static bool is_call(const struct instruction_parts *parts)
{
	return parts->opcode == 0xe8 || (parts->opcode == 0xff && parts->reg % 8 == 2);
}

bool inferred_code_follows_call(const struct inferred_code *code, uint64_t address)
{
	struct instruction_parts parts;
	for (unsigned length = 2; length <= 7; length++)
		if (fetch(code, address - length, &parts) && is_call(&parts) && parts.length == length)
			return true;
	return false;
}

static int preserved_index(unsigned number)
{
	return number == RBX ? 0 : number == RBP ? 1 : number >= R12 ? 2 + (int)(number - R12) : -1;
}

static void pop(struct way *way, int index)
{
	/* What lies lower has been pushed on this way, so the register had that value already. */
	if (index >= 0 && way->sp >= way->highest_sp)
		way->slots[index] = way->sp;
	way->sp += WORD;
}

static void take_sp_from_fp(struct way *way, int32_t offset)
{
	if (way->fp_base == FROM_FP && way->sp_base != FROM_FP)
		way->highest_sp = way->fp + offset;
	way->sp = way->fp + offset;
	way->sp_base = way->fp_base;
}

static void track_arithmetic(struct way *way, const struct instruction_parts *parts)
{
	unsigned opcode = parts->opcode, operation = parts->reg % 8;
	bool names_sp = parts->mod == 3 && parts->rm == RSP, is_small = parts->immediate / MAX_FRAME_BYTES == 0;
	if ((opcode == 0x81 || opcode == 0x83) && names_sp) {
		if ((operation == 0 || operation == 5) && is_small)
			way->sp += operation == 0 ? parts->immediate : -parts->immediate;
		else if (operation != 7)
			way->sp_base = UNKNOWN;
	} else if (opcode == 0x8d && parts->reg == RSP) {
		if (parts->displacement / MAX_FRAME_BYTES || (parts->rm != RBP && parts->rm != RSP))
			way->sp_base = UNKNOWN;
		else if (parts->rm == RBP)
			take_sp_from_fp(way, parts->displacement);
		else
			way->sp += parts->displacement;
	} else if (opcode == 0x89 && parts->mod == 3 && parts->reg == RSP && parts->rm == RBP) {
		way->fp = way->sp;
		way->fp_base = way->sp_base;
	} else if (opcode == 0x89 && names_sp && parts->reg == RBP) {
		take_sp_from_fp(way, 0);
	} else if (((opcode == 0x01 || opcode == 0x21 || opcode == 0x29 || opcode == 0x89) && names_sp) ||
		   ((opcode == 0x03 || opcode == 0x2b || opcode == 0x8b) && parts->reg == RSP)) {
		way->sp_base = UNKNOWN;
	}
}

static void track_stack(struct way *way, const struct instruction_parts *parts)
{
	unsigned opcode = parts->opcode;
	if ((opcode & ~7) == 0x58) {
		pop(way, preserved_index(parts->opcode_register));
	} else if ((opcode & ~7) == 0x50 || opcode == 0x68 || opcode == 0x6a || opcode == 0x9c ||
		   (opcode == 0xff && parts->reg % 8 == 6)) {
		way->sp -= WORD;
	} else if (opcode == 0x8f || opcode == 0x9d) {
		pop(way, -1);
	} else if (opcode == 0xc9) {
		take_sp_from_fp(way, 0);
		pop(way, preserved_index(RBP));
	} else if (is_call(parts) && way->sp_base == FROM_SP) {
		way->call_alignments |= 1 << (way->sp / WORD & 1);
	} else if (parts->is_wide) {
		track_arithmetic(way, parts);
	}
	if (way->sp_base != UNKNOWN)
		way->highest_sp = MAX(way->highest_sp, way->sp);
}

/* Two places may share a bit. That only loses a way. */
static bool is_new(struct search *search, uint32_t pc)
{
	uint64_t *word = &search->seen[pc % SEEN_BITS / 64], bit = UINT64_C(1) << pc % 64;
	bool was_seen = *word & bit;
	*word |= bit;
	return !was_seen;
}

static enum outcome take_step(struct search *search, struct way *way)
{
	struct instruction_parts parts;
	if (search->code->start + way->pc == search->goal)
		return ARRIVES;
	if (search->instruction_count++ > MAX_INSTRUCTIONS || way->sp / MAX_FRAME_BYTES ||
	    !fetch(search->code, search->code->start + way->pc, &parts))
		return ENDS;
	unsigned opcode = parts.opcode;
	uint32_t target = (way->pc += parts.length) + parts.immediate;
	/* A jump out of the module, or through one of its slots, is a tail call. Through a register it may be a switch.
	 */
	bool jumps_indirectly = opcode == 0xff && parts.reg % 8 == 4;
	if (opcode == 0xc3 || (jumps_indirectly && parts.is_pc_relative) ||
	    (opcode == 0xe9 && target >= search->code->end - search->code->start))
		return search->goal ? ENDS : ARRIVES;
	if (jumps_indirectly || opcode == 0xc2 || opcode == 0xcc || opcode == 0xf4 || opcode == (OPCODE_ESCAPED | 0x0b))
		return ENDS;
	if (opcode == 0xe9 || opcode == 0xeb) {
		way->pc = target;
		return is_new(search, target) ? GOES_ON : ENDS;
	}
	if ((opcode & ~0xf) == 0x70 || (opcode & ~0xf) == (OPCODE_ESCAPED | 0x80)) {
		if (search->way_count < MAX_WAYS && is_new(search, target)) {
			search->ways[search->way_count] = *way;
			search->ways[search->way_count++].pc = target;
		}
		return is_new(search, way->pc) ? GOES_ON : ENDS;
	}
	track_stack(way, &parts);
	int pushed = (opcode & ~7) == 0x50 ? preserved_index(parts.opcode_register) : -1;
	if (search->goal && pushed >= 0 && way->slots[pushed] == NO_SLOT)
		way->slots[pushed] = way->sp;
	return GOES_ON;
}

static bool describe(const struct way *way, bool is_from_start, struct inferred_frame *frame)
{
	static const uint8_t columns[PRESERVED] = { 3, 6, 12, 13, 14, 15 };
	int32_t cfa = (is_from_start ? 0 : way->sp) + WORD;
	bool is_sound = way->sp_base == FROM_SP ? cfa >= WORD && !(way->call_alignments & ~(1 << (cfa / WORD & 1)))
						: way->sp_base == FROM_FP && cfa == 2 * WORD;
	frame->is_from_fp = way->sp_base == FROM_FP;
	frame->cfa_offset = is_from_start ? cfa - way->sp : cfa;
	memset(frame->saved, 0, sizeof frame->saved);
	frame->saved[RETURN_COLUMN] = -WORD;
	for (size_t i = 0; i < PRESERVED; i++)
		if (way->slots[i] != NO_SLOT)
			frame->saved[columns[i]] = way->slots[i] - cfa;
	return is_sound && cfa % WORD == 0;
}

/* Looks a short way ahead for a result that becomes the argument of the next call. */
static bool hands_result_on(const struct inferred_code *code, uint64_t pc, int instructions)
{
	struct instruction_parts parts;
	bool follows_call = true, has_moved_result = false;
	for (int i = 0; i < instructions && fetch(code, pc, &parts); i++, pc += parts.length) {
		if (has_moved_result && is_call(&parts))
			return true;
		has_moved_result = follows_call && parts.mod == 3 &&
				   ((parts.opcode == 0x89 && parts.reg == RAX && parts.rm == RDI) ||
				    (parts.opcode == 0x63 && parts.reg == RDI && parts.rm == RAX));
		follows_call = parts.opcode == 0xff && is_call(&parts);
	}
	return false;
}

static bool search_ways(const struct inferred_code *code, uint64_t pc, bool follows_call, uint64_t goal,
			struct inferred_frame *frame)
{
	struct search *search = memset(frame->room, 0, sizeof *search);
	search->code = code;
	search->goal = goal;
	search->way_count = 1;
	search->ways[0] = (struct way){ pc - code->start, .fp_base = FROM_FP, .call_alignments = follows_call };
	for (size_t i = 0; i < PRESERVED; i++)
		search->ways[0].slots[i] = NO_SLOT;
	while (search->way_count) {
		struct way way = search->ways[--search->way_count];
		enum outcome outcome;
		while ((outcome = take_step(search, &way)) == GOES_ON)
			;
		if (outcome == ARRIVES && describe(&way, goal, frame))
			return true;
	}
	return false;
}

enum inference frame_infer(const struct inferred_code *code, uint64_t pc, bool follows_call,
			   struct inferred_frame *frame)
{
	enum { REACH_INSTRUCTIONS = 12, SHORT_HANDOVER_BYTES = 7, LONG_HANDOVER_BYTES = 8 };
	if (search_ways(code, pc, follows_call, 0, frame))
		return INFERENCE_FOUND;
	/* The function may also be in that last call already. */
	bool is_outermost = follows_call && (hands_result_on(code, pc, REACH_INSTRUCTIONS) ||
					     hands_result_on(code, pc - SHORT_HANDOVER_BYTES, 2) ||
					     hands_result_on(code, pc - LONG_HANDOVER_BYTES, 2));
	return is_outermost ? INFERENCE_OUTERMOST : INFERENCE_FAILED;
}

bool frame_infer_from_start(const struct inferred_code *code, uint64_t function, uint64_t pc,
			    struct inferred_frame *frame)
{
	return search_ways(code, function, false, pc, frame);
}
