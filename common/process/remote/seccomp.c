#include "common/process/remote/seccomp.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/ptrace.h>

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

static struct state state_after(const struct sock_filter *instruction, uint32_t number)
{
	bool loads_field = instruction->code == (BPF_LD | BPF_W | BPF_ABS);
	if (loads_field && instruction->k == offsetof(struct seccomp_data, nr))
		return (struct state){ KNOWN, number };
	if (loads_field && instruction->k == offsetof(struct seccomp_data, arch))
		return (struct state){ KNOWN, MACHINE_AUDIT_ARCH };
	return (struct state){ UNKNOWN, 0 };
}

static bool is_harmless_return(const struct sock_filter *instruction)
{
	uint32_t action = instruction->k & SECCOMP_RET_ACTION_FULL;
	return BPF_RVAL(instruction->code) == BPF_K &&
	       (action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG || action == SECCOMP_RET_ERRNO ||
		action == SECCOMP_RET_TRACE || action == SECCOMP_RET_USER_NOTIF);
}

/* Jumps only go forward, so one pass sees every path. */
static bool may_kill_for(struct walk *walk, const struct sock_filter *filter, uint32_t number)
{
	memset(walk->states, 0, walk->length * sizeof *walk->states);
	reach(walk, 0, (struct state){ KNOWN, 0 });
	for (size_t i = 0; i < walk->length; i++) {
		if (walk->states[i].knowledge == UNREACHED)
			continue;
		if (BPF_CLASS(filter[i].code) == BPF_JMP)
			follow_jump(walk, i, &filter[i]);
		else if (BPF_CLASS(filter[i].code) != BPF_RET)
			reach(walk, i + 1, state_after(&filter[i], number));
		else if (!is_harmless_return(&filter[i]))
			return true;
	}
	return false;
}

bool seccomp_filter_may_kill(const struct sock_filter *filter, size_t length)
{
	if (length > BPF_MAXINSNS)
		return true;
	struct walk walk = { .length = length };
	for (uint32_t number = 0; number < SYSTEM_CALL_LIMIT; number++)
		if (may_kill_for(&walk, filter, number))
			return true;
	return false;
}

bool seccomp_is_harmless(pid_t tid)
{
	struct sock_filter filter[BPF_MAXINSNS];
	for (long index = 0;; index++) {
		long length = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, index, filter);
		if (length < 0)
			return index > 0 && errno == ENOENT;
		if (seccomp_filter_may_kill(filter, length))
			return false;
	}
}
