/* libc is stripped, so only its exported functions have names, and a tail call hides even those. The rules
 * therefore name what is known to be safe where the thread runs, and what is known to be unsafe further out. */
#include "common/process/remote/safe_point.h"

#include <linux/futex.h>
#include <linux/rseq.h>
#include <signal.h>
#include <stddef.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "common/base/macros.h"
#include "common/process/remote/blocked_call.h"
#include "common/process/remote/loader_locks.h"

static enum module_role role_of(const struct remote_frame *frame)
{
	return frame->module ? frame->module->role : MODULE_OTHER;
}

static bool in_libc_function(const struct target *target, const struct remote_frame *frame, const char *const *names)
{
	return modules_libc_function_at(&target->modules, frame->place, names);
}

static bool in_programs_function(const struct target *target, const struct remote_frame *frame,
				 const char *const *names)
{
	for (; *names; names++) {
		struct remote_symbol symbol = module_symbol(&target->modules, target->modules.program, *names);
		if (frame->place - symbol.address < symbol.size)
			return true;
	}
	return false;
}

/* None of these throws. */
static bool in_programs_allocator(const struct target *target, const struct remote_frame *frame)
{
	static const char *const deletes[] = { "_ZdlPv", "_ZdlPvm", "_ZdaPv", "_ZdaPvm", NULL };
	return target->modules.program_has_allocator && role_of(frame) == MODULE_PROGRAM &&
	       (in_programs_function(target, frame, libc_allocator_functions) ||
		in_programs_function(target, frame, deletes));
}

static bool in_libcs_allocator(const struct target *target, const struct remote_frame *frame)
{
	return in_libc_function(target, frame, libc_allocator_functions) ||
	       (target->modules.is_musl &&
		modules_libc_function_precedes(&target->modules, frame->place, musl_allocator_neighbours));
}

static enum hazard hazard_of_libc_frame(const struct target *target, const struct remote_frame *frame, bool outermost)
{
	if (in_libcs_allocator(target, frame))
		return HAZARD_ALLOCATOR;
	if (in_libc_function(target, frame, libc_loading_functions) ||
	    in_libc_function(target, frame, libc_other_loader_functions))
		return HAZARD_LOADER;
	if (target->modules.is_musl && in_libc_function(target, frame, musl_locking_functions))
		return HAZARD_LIBC;
	/* Every thread's stack begins in clone. */
	return !outermost && in_libc_function(target, frame, libc_fork_and_exit_functions) ? HAZARD_FORK_OR_EXIT
											   : HAZARD_NONE;
}

static enum hazard hazard_of_frame(const struct target *target, const struct remote_stack *stack, size_t index)
{
	const struct remote_frame *frame = &stack->frames[index];
	switch (role_of(frame)) {
	case MODULE_LOADER:
		return HAZARD_LOADER;
	case MODULE_ALLOCATOR:
	case MODULE_HEAPTRACK:
		return HAZARD_ALLOCATOR;
	case MODULE_LIBC:
		return hazard_of_libc_frame(target, frame, index > 0 && index + 1 == stack->count);
	case MODULE_PROGRAM:
		return in_programs_allocator(target, frame) ? HAZARD_ALLOCATOR : HAZARD_NONE;
	default:
		return HAZARD_NONE;
	}
}

static size_t count_libc_frames(const struct remote_stack *stack, size_t first)
{
	size_t end = first;
	while (end < stack->count && role_of(&stack->frames[end]) == MODULE_LIBC)
		end++;
	return end - first;
}

/* glibc's allocator blocks on nothing but its own locks. */
static bool is_safely_blocked(const struct target *target, const struct tracee *tracee,
			      const struct remote_stack *stack)
{
	if (!blocked_call_is_pending(&tracee->registers))
		return false;
	struct system_call call = registers_call(&tracee->registers);
	size_t depth = count_libc_frames(stack, 0);
	if (target->modules.is_musl)
		return call.number != SYS_futex || depth == 0 ||
		       in_libc_function(target, &stack->frames[depth - 1], musl_program_wait_functions);
	return !blocked_call_is_lock_wait(&call) ||
	       (depth > 0 && in_libc_function(target, &stack->frames[depth - 1], libc_program_lock_functions));
}

/* No allocator waits for input, for a condition variable or for long while it holds a lock. */
static bool is_idle(const struct tracee *tracee)
{
	struct system_call call = registers_call(&tracee->registers);
	return blocked_call_is_pending(&tracee->registers) &&
	       (machine_call_waits_for_events(call.number) || blocked_call_overwrites_restart(call.number) ||
		call.number == SYS_restart_syscall ||
		(call.number == SYS_futex && (call.arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET));
}

static bool waits_for_child(const struct tracee *tracee)
{
	return blocked_call_is_pending(&tracee->registers) && registers_call(&tracee->registers).number == SYS_wait4;
}

/* Most of a built-in allocator cannot be told from the rest of the program. A handler may sleep wherever its signal
 * came. */
static bool may_be_in_built_in(const struct tracee *tracee, const struct thread_status *status,
			       const struct remote_stack *stack)
{
	return remote_stack_is_in_handler(stack) || !(is_idle(tracee) || waits_for_child(tracee)) ||
	       strcmp(status->name, "jemalloc_bg_thd") == 0;
}

/* In libc, only an exported function that was called from outside is known not to be part of the allocator. */
static bool is_in_unknown_libc_code(const struct target *target, const struct remote_stack *stack, size_t index)
{
	size_t depth = count_libc_frames(stack, index);
	if (depth == 0)
		return false;
	/* A signal handler returns into libc, so its frame counts as one of them. */
	return depth > 1 || index + 1 == stack->count || !in_libc_function(target, &stack->frames[index], NULL);
}

/* The kernel would no longer restart a restartable sequence that the thread has been taken out of. */
static bool is_in_restartable_sequence(const struct target *target, const struct tracee *tracee)
{
	enum { GET_RSEQ_CONFIGURATION = 0x420f };
	uint64_t configuration[3], current;
	struct rseq_cs sequence;
	return ptrace((enum __ptrace_request)GET_RSEQ_CONFIGURATION, tracee->tid, sizeof configuration, configuration) >
		       0 &&
	       target_read(target, configuration[0] + offsetof(struct rseq, rseq_cs), &current, sizeof current) &&
	       target_read(target, current, &sequence, sizeof sequence) &&
	       registers_pc(&tracee->registers) - sequence.start_ip < sequence.post_commit_offset;
}

static bool is_libcs_thread(const struct target *target, const struct tracee *tracee)
{
	uint64_t words[MUSL_DESCRIPTOR_WORDS];
	if (target->modules.is_musl)
		return musl_read_descriptor(&target->modules.memory, registers_thread_pointer(&tracee->registers),
					    words);
	return glibc_find_descriptor(&target->modules.memory, processor_for_elf(MACHINE_ELF),
				     registers_thread_pointer(&tracee->registers));
}

/* musl's symbols give no size for what is written in assembly, so setjmp looks like any nameless function. Those that a
 * program may spend nearly all its time in are known by where they start. */
static bool is_musls_plain_function(const struct target *target, const struct remote_frame *frame)
{
	enum { REACH_BYTES = 192 };
	static const char *const names[] = { "memcpy", "memmove", "memset" };
	for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
		if (frame->place - modules_libc_function(&target->modules, names[i]) < REACH_BYTES)
			return frame->has_no_frame && role_of(frame + 1) != MODULE_LIBC;
	return false;
}

/* A swapped return address must be used for nothing but one return: no exception may pass it, and the function may
 * not copy it, as setjmp does, or look at it, as dlopen does before it enters the loader. */
static bool may_swap_return(const struct target *target, const struct remote_stack *stack, size_t index)
{
	const struct remote_frame *frame = &stack->frames[index];
	if (index + 1 == stack->count || frame[1].interrupted)
		return false;
	if (role_of(frame) == MODULE_ALLOCATOR || in_programs_allocator(target, frame))
		return true;
	if (role_of(frame) != MODULE_LIBC)
		return false;
	if (target->modules.is_musl)
		return frame[1].module &&
		       (in_libcs_allocator(target, frame) || (index == 0 && is_musls_plain_function(target, frame)));
	bool is_string_function = index == 0 && !in_libc_function(target, frame, NULL) && frame->has_no_frame;
	return is_string_function || in_libc_function(target, frame, libc_allocator_functions) ||
	       (index > 0 && in_libc_function(target, frame, libc_loading_functions));
}

static bool uses_allocator(const struct target *target, const struct remote_frame *frame)
{
	return in_programs_allocator(target, frame) || in_libc_function(target, frame, libc_loading_functions);
}

static struct verdict judge_stack(const struct target *target, const struct tracee *tracee,
				  const struct remote_stack *stack)
{
	for (size_t i = stack->count; i-- > 0;) {
		enum hazard hazard = hazard_of_frame(target, stack, i);
		/* Our hook on system stays on the stack for as long as the command runs. */
		if (role_of(&stack->frames[i]) == MODULE_HEAPTRACK && waits_for_child(tracee))
			continue;
		if (!hazard && stack->frames[i].interrupted && is_in_unknown_libc_code(target, stack, i) &&
		    !(i == 0 && is_safely_blocked(target, tracee, stack)))
			hazard = HAZARD_LIBC;
		if (hazard && may_swap_return(target, stack, i))
			return (struct verdict){ hazard, stack->frames[i].returns_by,
						 uses_allocator(target, &stack->frames[i]) };
		if (hazard)
			return (struct verdict){ .hazard = hazard };
	}
	return (struct verdict){ .hazard = HAZARD_NONE };
}

/* A timer's handler may have switched to this coroutine from code that is inside malloc, of which its stack shows
 * nothing. */
static bool may_have_preempted(const struct target *target, const struct thread_status *status,
			       const struct remote_stack *stack)
{
	const uint64_t timer_signals =
		SIGNAL_BIT(SIGALRM) | SIGNAL_BIT(SIGVTALRM) | SIGNAL_BIT(SIGPROF) | -SIGNAL_BIT(SIGRTMIN);
	uint8_t code[CONTEXT_START_BYTES];
	if (!(status->caught_signals & timer_signals))
		return false;
	/* Without a table for the start of a context, the unwinder may go one wrong step past it. */
	for (size_t i = stack->count - MIN(stack->count, (size_t)2); i < stack->count; i++)
		if (role_of(&stack->frames[i]) == MODULE_LIBC &&
		    target_read(target, stack->frames[i].pc, code, sizeof code) &&
		    processor_for_elf(MACHINE_ELF)->is_context_start(code))
			return true;
	return false;
}

/* libc's allocator makes these calls only before and after its work. */
static bool waits_or_wakes(const struct tracee *tracee)
{
	long number = registers_call(&tracee->registers).number;
	return number == SYS_futex || blocked_call_sends_signal(number);
}

struct verdict safe_point_judge(const struct target *target, const struct tracee *tracee,
				const struct thread_status *status, const struct remote_stack *stack,
				struct occasion occasion)
{
	if (!is_libcs_thread(target, tracee))
		return (struct verdict){ .hazard = HAZARD_FOREIGN_THREAD };
	struct verdict verdict = judge_stack(target, tracee, stack);
	if (verdict.hazard && !(occasion.resumes_call && verdict.hazard == HAZARD_LIBC && waits_or_wakes(tracee)))
		return verdict;
	verdict = (struct verdict){ .hazard = HAZARD_NONE };
	/* The stack may have ended early, in generated code or on a coroutine. */
	struct loader_locks locks;
	loader_locks_read(&locks, target);
	if (!occasion.resumes_call && loader_locks_held_by(&locks, status->inner_tid))
		verdict.hazard = HAZARD_LOADER;
	else if (target->modules.program_has_allocator && !occasion.has_left_allocator &&
		 may_be_in_built_in(tracee, status, stack))
		verdict.hazard = HAZARD_OWN_ALLOCATOR;
	else if (is_in_restartable_sequence(target, tracee))
		verdict.hazard = HAZARD_ALLOCATOR;
	else if (may_have_preempted(target, status, stack))
		verdict.hazard = HAZARD_COROUTINE;
	else if (!machine_state_allows_calls(tracee->tid))
		verdict.hazard = HAZARD_PROCESSOR_STATE;
	return verdict;
}

const char *hazard_describe(enum hazard hazard)
{
	static const char *const texts[HAZARD_COUNT] = {
		[HAZARD_NONE] = "coming and going too fast to be caught",
		[HAZARD_ALLOCATOR] = "inside the allocator",
		[HAZARD_LOADER] = "inside the dynamic loader, or waiting for its lock",
		[HAZARD_FORK_OR_EXIT] = "forking or exiting",
		[HAZARD_LIBC] = "inside libc, where they may hold a lock",
		[HAZARD_OWN_ALLOCATOR] = "busy, perhaps inside the program's built-in allocator",
		[HAZARD_COROUTINE] = "on a coroutine that a timer may have switched to from inside the allocator",
		[HAZARD_FOREIGN_THREAD] = "not started by the C library",
		[HAZARD_PROCESSOR_STATE] = "using SME, vectors of over 512 bits or a shadow stack",
		[HAZARD_FULL_STACK] = "without room on their stacks",
		[HAZARD_TRANSFER] = "blocked in a transfer that stopping them would cut short",
		[HAZARD_UNINTERRUPTIBLE] = "in an uninterruptible wait, or frozen",
	};
	return texts[hazard];
}
