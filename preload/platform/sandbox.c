#include "preload/platform/sandbox.h"

#include <stdatomic.h>
#include <string.h>

#include "common/base/macros.h"
#include "common/protocol/library_calls.h"
#include "preload/platform/platform.h"

struct sandbox_filter {
	_Atomic unsigned short length; /* 0 unless it is in force. */
	struct sock_filter *code;
};

static struct sandbox_filter filters[64];
static struct sock_filter all_code[4 * BPF_MAXINSNS];
static _Atomic size_t filter_count, code_length;

/* There was no room for a filter, so nothing is known to be allowed. */
static _Atomic bool overflowed;

static size_t kept_filter_count(void)
{
	size_t count = filter_count;
	return MIN(count, ARRAY_LENGTH(filters));
}

struct sandbox_filter *sandbox_add(const struct sock_fprog *program)
{
	size_t bytes = program->len * sizeof *program->filter;
	/* Each thread of a pool may install the same one. */
	for (size_t i = 0; i < kept_filter_count(); i++)
		if (filters[i].length == program->len && memcmp(filters[i].code, program->filter, bytes) == 0)
			return NULL;
	size_t index = atomic_fetch_add(&filter_count, 1), start = atomic_fetch_add(&code_length, program->len);
	if (index >= ARRAY_LENGTH(filters) || start + program->len > ARRAY_LENGTH(all_code)) {
		overflowed = true;
		return NULL;
	}
	filters[index].code = memcpy(&all_code[start], program->filter, bytes);
	filters[index].length = program->len;
	return &filters[index];
}

void sandbox_withdraw(struct sandbox_filter *filter)
{
	if (filter)
		filter->length = 0;
}

bool sandbox_is_present(void)
{
	return filter_count != 0;
}

struct filter_state {
	uint32_t a, x, scratch[BPF_MEMWORDS];
};

static uint32_t load(const struct filter_state *state, struct sock_filter instruction, const struct seccomp_data *call)
{
	uint32_t word = instruction.k;
	if (BPF_MODE(instruction.code) == BPF_MEM)
		return state->scratch[instruction.k % BPF_MEMWORDS];
	if (BPF_MODE(instruction.code) == BPF_LEN)
		return sizeof *call;
	if (BPF_MODE(instruction.code) == BPF_ABS && instruction.k <= sizeof *call - sizeof word)
		memcpy(&word, (const char *)call + instruction.k, sizeof word);
	return word;
}

static uint32_t calculate(unsigned op, uint32_t a, uint32_t operand)
{
	switch (op) {
	case BPF_ADD:
		return a + operand;
	case BPF_SUB:
		return a - operand;
	case BPF_MUL:
		return a * operand;
	case BPF_DIV:
		return operand ? a / operand : 0;
	case BPF_AND:
		return a & operand;
	case BPF_OR:
		return a | operand;
	case BPF_XOR:
		return a ^ operand;
	case BPF_LSH:
		return a << (operand & 31);
	case BPF_RSH:
		return a >> (operand & 31);
	default:
		return -a;
	}
}

static uint32_t jump_distance(struct sock_filter jump, uint32_t a, uint32_t operand)
{
	switch (BPF_OP(jump.code)) {
	case BPF_JA:
		return jump.k;
	case BPF_JEQ:
		return a == operand ? jump.jt : jump.jf;
	case BPF_JGT:
		return a > operand ? jump.jt : jump.jf;
	case BPF_JGE:
		return a >= operand ? jump.jt : jump.jf;
	default:
		return a & operand ? jump.jt : jump.jf;
	}
}

/* A tracer or a supervisor decides for itself, and may well end the program. */
static enum sandbox_verdict verdict_of(uint32_t result)
{
	uint32_t action = result & SECCOMP_RET_ACTION_FULL;
	if (action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG)
		return SANDBOX_ALLOWS;
	return action == SECCOMP_RET_ERRNO ? SANDBOX_DENIES : SANDBOX_KILLS;
}

/* The filter need not be valid. */
static enum sandbox_verdict run_filter(const struct sock_fprog *program, const struct seccomp_data *call)
{
	struct filter_state state = { 0 };
	for (size_t at = 0; at < program->len; at++) {
		struct sock_filter instruction = program->filter[at];
		uint32_t operand = BPF_SRC(instruction.code) == BPF_X ? state.x : instruction.k;
		switch (BPF_CLASS(instruction.code)) {
		case BPF_LD:
			state.a = load(&state, instruction, call);
			break;
		case BPF_LDX:
			state.x = load(&state, instruction, call);
			break;
		case BPF_ST:
			state.scratch[instruction.k % BPF_MEMWORDS] = state.a;
			break;
		case BPF_STX:
			state.scratch[instruction.k % BPF_MEMWORDS] = state.x;
			break;
		case BPF_ALU:
			state.a = calculate(BPF_OP(instruction.code), state.a, operand);
			break;
		case BPF_JMP:
			at += jump_distance(instruction, state.a, operand);
			break;
		case BPF_RET:
			return verdict_of(BPF_RVAL(instruction.code) == BPF_A ? state.a : instruction.k);
		default:
			state.a = state.x = BPF_MISCOP(instruction.code) == BPF_TAX ? state.a : state.x;
		}
	}
	return SANDBOX_KILLS;
}

enum sandbox_verdict sandbox_judge(const struct seccomp_data *call)
{
	enum sandbox_verdict worst = overflowed ? SANDBOX_KILLS : SANDBOX_ALLOWS;
	for (size_t i = 0; i < kept_filter_count(); i++) {
		unsigned short length = filters[i].length;
		if (!length)
			continue;
		enum sandbox_verdict verdict = run_filter(&(struct sock_fprog){ length, filters[i].code }, call);
		worst = MAX(worst, verdict);
	}
	return worst;
}

static enum sandbox_verdict judge_all(const struct needed_call *calls)
{
	enum sandbox_verdict worst = SANDBOX_ALLOWS;
	for (; *calls->name && sandbox_is_present(); calls++) {
		struct seccomp_data call = { .nr = calls->number, .arch = MACHINE_AUDIT_ARCH };
		for (int i = 0; i < (int)ARRAY_LENGTH(call.args); i++)
			call.args[i] = needed_call_example(calls, i);
		enum sandbox_verdict verdict = sandbox_judge(&call);
		worst = MAX(worst, verdict);
	}
	return worst;
}

bool sandbox_allows_recording(void)
{
	return judge_all(essential_calls) == SANDBOX_ALLOWS;
}

bool sandbox_allows_shared_memory(void)
{
	return judge_all(shared_memory_calls) == SANDBOX_ALLOWS;
}

bool sandbox_would_kill_new_library(bool uses_fifo)
{
	return !sandbox_allows_recording() || judge_all(starting_calls) == SANDBOX_KILLS ||
	       judge_all(further_calls) == SANDBOX_KILLS || (uses_fifo && judge_all(fifo_calls) != SANDBOX_ALLOWS);
}
