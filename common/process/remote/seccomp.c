#include "common/process/remote/seccomp.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>

#include "common/base/cleanup.h"
#include "common/base/macros.h"
#include "common/base/newer_linux.h"
#include "common/process/platform/platform.h"

enum { SYSTEM_CALL_LIMIT = 512 };

/* What is known of the accumulator on reaching an instruction. */
struct state {
	enum { UNREACHED, KNOWN, UNKNOWN } knowledge;
	uint32_t value;
};

struct walk {
	struct state states[BPF_MAXINSNS];
	size_t length;
};

static void reach(struct walk *walk, size_t index, struct state state)
{
	if (index >= walk->length)
		return;
	struct state *before = &walk->states[index];
	if (before->knowledge == UNREACHED)
		*before = state;
	else if (before->knowledge != state.knowledge || before->value != state.value)
		before->knowledge = UNKNOWN;
}

static void follow_jump(struct walk *walk, size_t index, const struct sock_filter *jump)
{
	struct state state = walk->states[index];
	unsigned test = BPF_OP(jump->code);
	if (test == BPF_JA) {
		reach(walk, index + 1 + jump->k, state);
		return;
	}
	bool known = state.knowledge == KNOWN && BPF_SRC(jump->code) == BPF_K;
	bool holds = test == BPF_JEQ   ? state.value == jump->k
		     : test == BPF_JGT ? state.value > jump->k
		     : test == BPF_JGE ? state.value >= jump->k
				       : (state.value & jump->k) != 0;
	if (!known || holds)
		reach(walk, index + 1 + jump->jt, state);
	if (!known || !holds)
		reach(walk, index + 1 + jump->jf, state);
}

static struct state load_field(uint32_t offset, const struct needed_call *call)
{
	if (offset == offsetof(struct seccomp_data, nr))
		return (struct state){ KNOWN, call->number };
	if (offset == offsetof(struct seccomp_data, arch))
		return (struct state){ KNOWN, MACHINE_AUDIT_ARCH };
	size_t at = offset - offsetof(struct seccomp_data, args);
	if (at >= sizeof call->arguments || at % sizeof(uint32_t) || call->arguments[at / sizeof(uint64_t)] == VARIES)
		return (struct state){ UNKNOWN, 0 };
	struct state state = { KNOWN, 0 };
	memcpy(&state.value, (const char *)call->arguments + at, sizeof state.value);
	return state;
}

/* Loads and masks are what filters are made of. The result of anything else counts as unknown. */
static struct state state_after(const struct sock_filter *instruction, struct state before,
				const struct needed_call *call)
{
	switch (instruction->code) {
	case BPF_LD | BPF_W | BPF_ABS:
		return load_field(instruction->k, call);
	case BPF_LD | BPF_IMM:
		return (struct state){ KNOWN, instruction->k };
	case BPF_ALU | BPF_AND | BPF_K:
		return (struct state){ instruction->k ? before.knowledge : KNOWN, before.value & instruction->k };
	case BPF_ST:
	case BPF_MISC | BPF_TAX:
		return before;
	default:
		return (struct state){ UNKNOWN, 0 };
	}
}

static enum seccomp_verdict verdict_of(const struct sock_filter *ending, struct state state)
{
	if (BPF_RVAL(ending->code) == BPF_K)
		state = (struct state){ KNOWN, ending->k };
	switch (state.knowledge == KNOWN ? state.value & SECCOMP_RET_ACTION_FULL : SECCOMP_RET_KILL) {
	case SECCOMP_RET_ALLOW:
	case SECCOMP_RET_LOG:
	case SECCOMP_RET_TRACE:
	case SECCOMP_RET_USER_NOTIF:
		return SECCOMP_MAY_ALLOW;
	case SECCOMP_RET_ERRNO:
		return SECCOMP_DENIES;
	default:
		return SECCOMP_MAY_KILL;
	}
}

/* Jumps only go forward, so one pass sees every path. */
static enum seccomp_verdict run_filter(const struct sock_filter *filter, size_t length, const struct needed_call *call)
{
	if (length > BPF_MAXINSNS)
		return SECCOMP_MAY_KILL;
	struct walk walk;
	walk.length = length;
	memset(walk.states, 0, length * sizeof *walk.states);
	reach(&walk, 0, (struct state){ KNOWN, 0 });
	enum seccomp_verdict mildest = SECCOMP_DENIES;
	for (size_t i = 0; i < length; i++) {
		if (walk.states[i].knowledge == UNREACHED)
			continue;
		if (BPF_CLASS(filter[i].code) == BPF_JMP) {
			follow_jump(&walk, i, &filter[i]);
		} else if (BPF_CLASS(filter[i].code) != BPF_RET) {
			reach(&walk, i + 1, state_after(&filter[i], walk.states[i], call));
		} else {
			enum seccomp_verdict verdict = verdict_of(&filter[i], walk.states[i]);
			if (verdict == SECCOMP_MAY_KILL)
				return verdict;
			mildest = MIN(mildest, verdict);
		}
	}
	return mildest;
}

enum seccomp_verdict seccomp_judge(const struct seccomp_filters *filters, const struct needed_call *call)
{
	enum seccomp_verdict worst = SECCOMP_MAY_ALLOW;
	for (size_t i = 0; i < filters->programs.count; i++) {
		const struct sock_fprog *program = &filters->programs.items[i];
		enum seccomp_verdict verdict = run_filter(program->filter, program->len, call);
		worst = MAX(worst, verdict);
	}
	return worst;
}

const char *seccomp_first_call(const struct seccomp_filters *filters, const struct needed_call *list,
			       enum seccomp_verdict verdict)
{
	FOR_EACH_CALL (call, list)
		if (seccomp_judge(filters, call) >= verdict)
			return call->name;
	return NULL;
}

bool seccomp_filter_may_kill(const struct sock_filter *filter, size_t length)
{
	struct needed_call call = { .arguments = { VARIES, VARIES, VARIES, VARIES, VARIES, VARIES } };
	for (; call.number < SYSTEM_CALL_LIMIT; call.number++)
		if (run_filter(filter, length, &call) == SECCOMP_MAY_KILL)
			return true;
	return false;
}

bool seccomp_filters_may_kill(const struct seccomp_filters *filters)
{
	for (size_t i = 0; i < filters->programs.count; i++)
		if (seccomp_filter_may_kill(filters->programs.items[i].filter, filters->programs.items[i].len))
			return true;
	return false;
}

static void add_filter(struct seccomp_filters *filters, const struct sock_filter *code, size_t length)
{
	for (size_t i = 0; i < filters->programs.count; i++)
		if (filters->programs.items[i].len == length &&
		    memcmp(filters->programs.items[i].filter, code, length * sizeof *code) == 0)
			return;
	*ARRAY_APPEND(&filters->programs) =
		(struct sock_fprog){ length, memcpy(must_calloc(length, sizeof *code), code, length * sizeof *code) };
}

bool seccomp_filters_read(struct seccomp_filters *filters, pid_t tid)
{
	struct sock_filter code[BPF_MAXINSNS];
	for (long index = 0;; index++) {
		long length = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, index, code);
		if (length <= 0)
			return index > 0 && errno == ENOENT;
		add_filter(filters, code, length);
	}
}

void seccomp_filters_deinit(struct seccomp_filters *filters)
{
	for (size_t i = 0; i < filters->programs.count; i++)
		free(filters->programs.items[i].filter);
	free(filters->programs.items);
	*filters = (struct seccomp_filters){ 0 };
}

bool seccomp_allows_resumed_sleep(pid_t tid)
{
	AUTO(seccomp_filters_deinit) struct seccomp_filters filters = { 0 };
	const struct needed_call resume = NEEDED_CALL(restart_syscall, VARIES, VARIES, VARIES, VARIES, VARIES, VARIES);
	return !seccomp_filters_read(&filters, tid) || seccomp_judge(&filters, &resume) == SECCOMP_MAY_ALLOW;
}
