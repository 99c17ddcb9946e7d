#include "common/process/remote/transfer.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/io_uring.h>
#include <linux/major.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "common/base/cleanup.h"
#include "common/process/process_memory.h"
#include "common/process/remote/stub_slot.h"

/* No call transfers more than this. */
enum { MAX_TRANSFER_BYTES = 0x7ffff000 };

/* How a call's arguments say what to transfer. */
enum shape {
	SHAPE_NONE,    /* It is no transfer, or may come out short by its nature. */
	SHAPE_BUFFER,  /* A descriptor, an address and a length. */
	SHAPE_VECTOR,  /* A descriptor, an array of iovec and their count. */
	SHAPE_MESSAGE, /* A descriptor and a msghdr. */
	SHAPE_OTHER,
};

static bool is_blocking_stream(pid_t tid, uint64_t fd)
{
	struct open_file file;
	return thread_describe_fd(tid, (int)fd, &file) && !(file.flags & O_NONBLOCK) &&
	       (S_ISFIFO(file.status.st_mode) || S_ISSOCK(file.status.st_mode) || S_ISCHR(file.status.st_mode));
}

/* Such as /dev/zero and /dev/urandom, which fill the whole buffer unless they are interrupted. */
static bool is_memory_device(pid_t tid, uint64_t fd)
{
	struct open_file file;
	return thread_describe_fd(tid, (int)fd, &file) && S_ISCHR(file.status.st_mode) &&
	       major(file.status.st_rdev) == MEM_MAJOR;
}

/* Into a pipe, sendfile moves only what fits. */
static bool takes_whole_file(pid_t tid, uint64_t fd)
{
	struct open_file file;
	return thread_describe_fd(tid, (int)fd, &file) && !(file.flags & O_NONBLOCK) && !S_ISFIFO(file.status.st_mode);
}

static bool sends_all(pid_t tid, uint64_t fd, uint64_t flags)
{
	return !(flags & (MSG_DONTWAIT | MSG_FASTOPEN)) && is_blocking_stream(tid, fd);
}

static bool receives_all(pid_t tid, uint64_t fd, uint64_t flags)
{
	return (flags & (MSG_WAITALL | MSG_DONTWAIT | MSG_PEEK | MSG_OOB | MSG_ERRQUEUE)) == MSG_WAITALL &&
	       is_blocking_stream(tid, fd) && thread_fd_is_stream_socket(tid, (int)fd);
}

/* Control data ends a receive early by its nature. */
static bool asks_for_data_only(const struct target *target, uint64_t address)
{
	struct msghdr message;
	return target_read(target, address, &message, sizeof message) && !message.msg_control;
}

static enum shape shape_of(const struct target *target, pid_t tid, const struct system_call *call)
{
	const uint64_t *arguments = call->arguments, fd = arguments[0];
	switch (call->number) {
	case SYS_write:
		return is_blocking_stream(tid, fd) ? SHAPE_BUFFER : SHAPE_NONE;
	case SYS_writev:
		return is_blocking_stream(tid, fd) ? SHAPE_VECTOR : SHAPE_NONE;
	case SYS_pwritev2:
		return !arguments[5] && is_blocking_stream(tid, fd) ? SHAPE_VECTOR : SHAPE_NONE;
	case SYS_read:
		return is_memory_device(tid, fd) ? SHAPE_BUFFER : SHAPE_NONE;
	case SYS_readv:
		return is_memory_device(tid, fd) ? SHAPE_VECTOR : SHAPE_NONE;
	case SYS_sendto:
		return sends_all(tid, fd, arguments[3]) ? SHAPE_BUFFER : SHAPE_NONE;
	case SYS_sendmsg:
		return sends_all(tid, fd, arguments[2]) ? SHAPE_MESSAGE : SHAPE_NONE;
	case SYS_recvfrom:
		return receives_all(tid, fd, arguments[3]) ? SHAPE_BUFFER : SHAPE_NONE;
	case SYS_recvmsg:
		return receives_all(tid, fd, arguments[2]) && asks_for_data_only(target, arguments[1]) ? SHAPE_MESSAGE
												       : SHAPE_NONE;
	case SYS_sendfile:
		return takes_whole_file(tid, fd) ? SHAPE_OTHER : SHAPE_NONE;
	case SYS_copy_file_range:
	case SYS_getrandom:
	case SYS_io_uring_enter:
		return SHAPE_OTHER;
	default:
		return SHAPE_NONE;
	}
}

enum stop_effect transfer_stop_effect(const struct target *target, pid_t tid, const struct system_call *call)
{
	enum stop_effect effect = blocked_call_effect(call);
	return effect == EFFECT_CUT_SHORT && shape_of(target, tid, call) ? EFFECT_NONE : effect;
}

/* Each of the functions below changes the call so that it does what is left, and returns false if nothing is. */
static bool skip_count(uint64_t *count, uint64_t done)
{
	bool has_rest = done < *count;
	*count -= done;
	return has_rest;
}

static bool skip_buffer(uint64_t *address_and_length, uint64_t done)
{
	address_and_length[0] += done;
	return skip_count(&address_and_length[1], done);
}

/* The program's array must not change, so the buffer that was cut gets a call of its own. */
static bool skip_vector(const struct target *target, struct system_call *call, struct transfer_state *state,
			uint64_t state_address, uint64_t array, uint64_t count)
{
	struct iovec buffers[IOV_MAX];
	if (count > IOV_MAX || !target_read(target, array, buffers, count * sizeof *buffers))
		return false;
	uint64_t cut = 0, skipped = state->done;
	while (cut < count && skipped >= buffers[cut].iov_len)
		skipped -= buffers[cut++].iov_len;
	if (cut == count)
		return false;
	state->first_buffer = (struct iovec){ (char *)buffers[cut].iov_base + skipped, buffers[cut].iov_len - skipped };
	if (cut + 1 < count)
		state->first_bytes = state->first_buffer.iov_len;
	call->arguments[1] = state_address + offsetof(struct transfer_state, first_buffer);
	call->arguments[2] = 1;
	state->second_arguments[0] = array + (cut + 1) * sizeof *buffers;
	state->second_arguments[1] = count - cut - 1;
	return true;
}

/* The address and the control data have gone with the first part. */
static bool skip_message(const struct target *target, struct system_call *call, struct transfer_state *state,
			 uint64_t state_address)
{
	struct msghdr message;
	struct system_call first;
	if (!target_read(target, call->arguments[1], &message, sizeof message) ||
	    !skip_vector(target, &first, state, state_address, (uint64_t)message.msg_iov, message.msg_iovlen))
		return false;
	state->messages[0] = (struct msghdr){ .msg_iov = (struct iovec *)first.arguments[1], .msg_iovlen = 1 };
	state->messages[1] = (struct msghdr){ .msg_iov = (struct iovec *)state->second_arguments[0],
					      .msg_iovlen = state->second_arguments[1] };
	call->arguments[1] = state_address + offsetof(struct transfer_state, messages);
	state->second_arguments[0] = call->arguments[1] + sizeof message;
	state->second_arguments[1] = call->arguments[2];
	return true;
}

static bool skip_other(struct system_call *call, uint64_t done)
{
	uint64_t *arguments = call->arguments;
	switch (call->number) {
	case SYS_sendfile: /* The kernel has moved the offsets on. */
		return skip_count(&arguments[3], done);
	case SYS_copy_file_range:
		return skip_count(&arguments[4], done);
	case SYS_getrandom:
		return skip_buffer(arguments, done);
	default: /* io_uring_enter has submitted everything, and has yet to wait. */
		return !skip_count(&arguments[1], done) && arguments[2] && (arguments[3] & IORING_ENTER_GETEVENTS);
	}
}

static bool skip_done(const struct target *target, pid_t tid, struct system_call *call, struct transfer_state *state,
		      uint64_t state_address)
{
	switch (shape_of(target, tid, call)) {
	case SHAPE_BUFFER:
		return skip_buffer(&call->arguments[1], state->done);
	case SHAPE_VECTOR:
		return skip_vector(target, call, state, state_address, call->arguments[1], call->arguments[2]);
	case SHAPE_MESSAGE:
		return skip_message(target, call, state, state_address);
	case SHAPE_OTHER:
		return skip_other(call, state->done);
	default:
		return false;
	}
}

/* Leaves both as they are unless the thread is in the stub's system call. */
static void leave_stub(const struct target *target, struct registers *registers, uint64_t *done)
{
	struct stub_code found, expected;
	struct transfer_state state;
	uint64_t stub = registers_transfer_stub(registers);
	if (registers_call(registers).number < 0 || !target_read(target, stub, &found, sizeof found) ||
	    !target_read(target, registers_sp(registers), &state, sizeof state) ||
	    !stub_code_build_transfer(&expected, stub, state.return_address) ||
	    memcmp(&found, &expected, sizeof found) != 0)
		return;
	registers_leave_transfer(registers, &state);
	*done += state.done;
}

static void enter_stub(const struct target *target, struct tracee *tracee)
{
	struct registers outer = tracee->registers;
	struct transfer_state state = { .done = registers_result(&outer), .first_bytes = UINT64_MAX };
	leave_stub(target, &outer, &state.done);
	struct system_call rest = state.original = registers_call(&outer);
	state.return_address = registers_pc(&outer);
	struct registers inside = outer;
	registers_enter_transfer(&inside, 0);
	uint64_t state_address = registers_sp(&inside);
	struct stub_slot slot;
	if (state.done >= MAX_TRANSFER_BYTES || !skip_done(target, tracee->tid, &rest, &state, state_address) ||
	    !stub_slot_fill_transfer(&slot, target, tracee->tid, state.return_address) ||
	    !target_write(target, state_address, &state, sizeof state))
		return;
	tracee->registers = outer;
	registers_enter_transfer(&tracee->registers, slot.address);
	registers_set_call(&tracee->registers, &rest);
	blocked_call_make_pending(&tracee->registers);
	tracee_store_registers(tracee);
}

void transfer_complete(const struct target *target, struct tracee *tracee)
{
	struct error ignored;
	if (tracee->stop != STOP_PAUSED || registers_call(&tracee->registers).number < 0 ||
	    registers_result(&tracee->registers) <= 0)
		return;
	if (target_check_same_program(target, &ignored)) {
		enter_stub(target, tracee);
		return;
	}
	/* The process has called exec since it was opened, and it is the new program that we have disturbed. */
	AUTO(target_close) struct target fresh = TARGET_CLOSED;
	fresh.memory_fd = process_memory_open(tracee->tid, O_RDWR);
	if (modules_read(&fresh.modules, tracee->tid, fresh.memory_fd, &ignored))
		enter_stub(&fresh, tracee);
}

struct registers transfer_outer_registers(const struct target *target, const struct registers *registers)
{
	struct registers outer = *registers;
	leave_stub(target, &outer, &(uint64_t){ 0 });
	return outer;
}
