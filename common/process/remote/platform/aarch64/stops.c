/* Before AArch64's kernel stops a thread, it forgets the system call. One that is to be restarted is already rewound,
 * and looks like one that the thread has yet to make. Of one that has ended, the result has replaced the first
 * argument.
 *
 * A stop at the exit of a call hides nothing, and the kernel has yet to act on the result. So the thread makes its call
 * once more, with an interrupt waiting, and is held at the exit. Should we die on the way, it just goes on with it. */
#include "common/process/remote/stops.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "common/process/remote/blocked_call.h"
#include "common/process/remote/seccomp.h"

enum { CALL_NUMBER_REGISTER = 8, STOP_KIND_REGISTER = 7 };

static bool set_call_number(pid_t tid, long number)
{
	return register_set_write(tid, NT_ARM_SYSTEM_CALL, &(int){ (int)number }, sizeof(int));
}

static bool is_system_call_at(pid_t tid, uint64_t address)
{
	/* An aligned word does not reach into the next page. */
	uint64_t word = ptrace(PTRACE_PEEKTEXT, tid, address & ~UINT64_C(7), NULL);
	return (uint32_t)(word >> address % 8 * 8) == SYSTEM_CALL_INSTRUCTION;
}

void stops_before_interrupt(struct tracee *tracee)
{
	struct thread_status status;
	if (tracee->stop == STOP_NONE && thread_status_read(tracee->tid, &status))
		tracee->detour.blocked_earlier |= status.blocked_signals;
}

/* A handler returns to just after the call that it has interrupted, and that call is then over for good. No handler
 * starts unseen in a traced thread, and the end of one that was running unblocks its signal. */
static bool may_be_back_from_handler(const struct tracee *tracee, const struct thread_status *status)
{
	uint64_t outside_call = 0;
	ptrace(PTRACE_GETSIGMASK, tracee->tid, sizeof outside_call, &outside_call);
	return tracee->detour.blocked_earlier & status->caught_signals & ~(status->blocked_signals | outside_call);
}

/* Before Linux 5.3. Some later kernels replace the argument with x0 when the number is set. */
static bool read_first_argument_from_proc(struct tracee *tracee, long number)
{
	struct thread_sleep sleep;
	bool is_read = set_call_number(tracee->tid, number) && thread_sleep_read(tracee->tid, &sleep);
	set_call_number(tracee->tid, -1);
	if (is_read)
		tracee->registers.first_argument = sleep.call.arguments[0];
	return is_read;
}

/* The kernel still has the first argument, but tells it only at some kinds of stop. It takes the kind from the stop's
 * siginfo, which a tracer may set. */
static bool read_first_argument(struct tracee *tracee, long number)
{
	enum { GET_CALL_INFO = 0x420e, KIND_SECCOMP = 3 };
	struct {
		uint8_t kind;
		uint64_t pc, sp, number, arguments[6];
	} call;
	const enum __ptrace_request request = (enum __ptrace_request)GET_CALL_INFO;
	if (ptrace(request, tracee->tid, sizeof call, &call) < 0)
		return errno == EIO && read_first_argument_from_proc(tracee, number);
	siginfo_t real, of_seccomp = { .si_signo = SIGTRAP, .si_code = SIGTRAP | PTRACE_EVENT_SECCOMP << 8 };
	if (ptrace(PTRACE_GETSIGINFO, tracee->tid, NULL, &real) != 0 ||
	    ptrace(PTRACE_SETSIGINFO, tracee->tid, NULL, &of_seccomp) != 0)
		return false;
	bool is_read = ptrace(request, tracee->tid, sizeof call, &call) > 0 && call.kind == KIND_SECCOMP;
	ptrace(PTRACE_SETSIGINFO, tracee->tid, NULL, &real);
	if (is_read)
		tracee->registers.first_argument = call.arguments[0];
	return is_read;
}

static void recover_ended_call(struct tracee *tracee)
{
	struct registers *registers = &tracee->registers;
	long number = (int)registers->values.regs[CALL_NUMBER_REGISTER];
	struct thread_status status;
	if (is_system_call_at(tracee->tid, registers_pc(registers) - INSTRUCTION_BYTES) &&
	    thread_status_read(tracee->tid, &status) && !may_be_back_from_handler(tracee, &status) &&
	    !(tracee->stop == STOP_SIGNAL && (status.caught_signals & SIGNAL_BIT(tracee->signal))) &&
	    read_first_argument(tracee, number))
		registers->call = number;
}

/* The stop counts as one that is to be passed. */
static void head_for_entry(struct tracee *tracee)
{
	tracee->detour.step = DETOUR_TO_ENTRY;
	tracee->stop = STOP_CALL_EXIT;
}

static void begin_pause(struct tracee *tracee)
{
	struct detour *detour = &tracee->detour;
	detour->has_taken_back_error = false;
	if (is_system_call_at(tracee->tid, registers_pc(&tracee->registers))) {
		detour->start = tracee->registers;
		head_for_entry(tracee);
		return;
	}
	recover_ended_call(tracee);
	struct registers again = detour->start = tracee->registers;
	if (!blocked_call_hide_stop(&again))
		return;
	blocked_call_rewind(&again);
	detour->has_taken_back_error = registers_write(tracee->tid, &again);
	head_for_entry(tracee);
}

/* If the signal has a handler, the call ends as it was about to. If not, the next pause takes the error back again. */
static void break_off_detour(struct tracee *tracee)
{
	struct detour *detour = &tracee->detour;
	if (detour->step == DETOUR_TO_ENTRY && detour->has_taken_back_error) {
		tracee->registers.values = detour->start.values;
		registers_write(tracee->tid, &tracee->registers);
	}
	detour->step = DETOUR_NONE;
}

/* The kernel goes on with a sleep under another number. */
static void name_sleep_as_before(struct tracee *tracee)
{
	struct system_call call = registers_call(&tracee->registers);
	call.number = (int)tracee->detour.start.values.regs[CALL_NUMBER_REGISTER];
	registers_set_call(&tracee->registers, &call);
	if (set_call_number(tracee->tid, call.number))
		registers_write(tracee->tid, &tracee->registers);
}

static void take_entry(struct tracee *tracee)
{
	struct detour *detour = &tracee->detour;
	detour->first_argument = tracee->registers.first_argument;
	detour->blocked_earlier = tracee->registers.call == SYS_rt_sigreturn ? UINT64_MAX : 0;
	if (detour->step != DETOUR_TO_ENTRY)
		return;
	if (tracee->registers.call == SYS_restart_syscall && !seccomp_allows_resumed_sleep(tracee->tid))
		name_sleep_as_before(tracee);
	detour->step = DETOUR_TO_EXIT;
}

static void take_exit(struct tracee *tracee)
{
	struct detour *detour = &tracee->detour;
	struct registers *registers = &tracee->registers;
	registers->first_argument = detour->first_argument;
	bool ends_detour = detour->step == DETOUR_TO_EXIT && registers->call >= 0;
	detour->step = DETOUR_NONE;
	if (!ends_detour)
		return;
	/* At these stops, the kernel shows in x7 which of the two it is. */
	registers->values.regs[STOP_KIND_REGISTER] = detour->start.values.regs[STOP_KIND_REGISTER];
	if (registers->call == SYS_restart_syscall && blocked_call_has_progress(registers))
		name_sleep_as_before(tracee);
	tracee->stop = STOP_PAUSED;
}

void stops_interpret(struct tracee *tracee, bool is_pausing)
{
	struct detour *detour = &tracee->detour;
	detour->is_at_exit = tracee->stop == STOP_CALL_EXIT;
	detour->is_rewound = false;
	if (!is_pausing)
		detour->step = DETOUR_NONE;
	if (tracee->stop == STOP_CALL_ENTRY)
		take_entry(tracee);
	else if (tracee->stop == STOP_CALL_EXIT)
		take_exit(tracee);
	else if (!is_pausing)
		recover_ended_call(tracee);
	else if (tracee->stop != STOP_PAUSED)
		break_off_detour(tracee);
	else if (detour->step == DETOUR_TO_ENTRY)
		head_for_entry(tracee);
	else
		begin_pause(tracee);
}

void stops_prepare_pending_call(struct tracee *tracee)
{
	tracee->detour.step = DETOUR_TO_EXIT;
}

bool stops_skip_call(struct tracee *tracee)
{
	tracee->detour.step = DETOUR_NONE;
	return set_call_number(tracee->tid, -1);
}

/* The thread must never have a call's number together with registers that are not meant for it. */
bool stops_store_registers(struct tracee *tracee)
{
	struct detour *detour = &tracee->detour;
	struct registers stored = tracee->registers;
	if (tracee->stop == STOP_CALL_ENTRY)
		return registers_write(tracee->tid, &stored);
	bool is_pending = blocked_call_is_pending(&stored);
	detour->is_rewound = is_pending && !(detour->is_at_exit && stored.first_argument == detour->first_argument);
	if (is_pending && !detour->is_rewound)
		return set_call_number(tracee->tid, stored.call) && registers_write(tracee->tid, &stored);
	blocked_call_rewind(&stored);
	return registers_write(tracee->tid, &stored) && set_call_number(tracee->tid, -1);
}

/* The kernel does not know that a call which we have rewound should end if a handler runs. */
void stops_before_detach(struct tracee *tracee)
{
	struct thread_status status;
	if (!tracee->detour.is_rewound || !thread_status_read(tracee->tid, &status) ||
	    !(status.pending_signals & status.caught_signals & ~status.blocked_signals))
		return;
	registers_set_result(&tracee->registers, -EINTR);
	stops_store_registers(tracee);
}
