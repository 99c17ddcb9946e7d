/* Vector state, and the signal frame from which a thread gets it back if we die.
 *
 * Any system call discards SVE's registers, and no jump leaves all general registers alone. So
 * the stub's last step is rt_sigreturn, which restores everything at once. */
#include <signal.h>
#include <string.h>
#include <sys/ucontext.h>

#include "common/base/macros.h"
#include "common/process/platform/platform.h"

/* The kernel's numbers, which older headers lack. */
enum {
	SET_SVE = 0x405,
	SET_STREAMING_SVE = 0x40b,
	SET_MATRIX = 0x40c,
	SET_SHADOW_STACK = 0x410,
	SVE_HAS_OWN_FORMAT = 1,
	RECORD_FLOATING_POINT = 0x46508001,
	RECORD_SVE = 0x53564501,
};

struct set_header {
	uint32_t bytes, max_bytes;
	uint16_t register_bytes, max_register_bytes, flags, unused;
};

/* How `struct vector_state` begins. The registers of SVE follow, if they hold more than `common` does. */
struct saved_vectors {
	struct user_fpsimd_struct common;
	uint64_t sve_type, unused; /* The type is 0 without them. */
	struct set_header sve;
};

struct record_header {
	uint32_t type, bytes;
};

struct signal_frame {
	siginfo_t unused;
	ucontext_t context;
};

_Static_assert(offsetof(struct signal_frame, context.uc_mcontext.regs) == 312, "the stub has this number");
_Static_assert(sizeof(struct signal_frame) == STUB_FRAME_MAX_BYTES, "a frame has no room for more");

static struct saved_vectors saved_in(const struct vector_state *state)
{
	struct saved_vectors saved;
	memcpy(&saved, state->bytes, sizeof saved);
	return saved;
}

static bool read_header(pid_t tid, int type, struct set_header *header)
{
	return register_set_read(tid, type, header, &(size_t){ sizeof *header });
}

static int sve_set_in_use(pid_t tid, struct set_header *header)
{
	if (read_header(tid, SET_STREAMING_SVE, header) && (header->flags & SVE_HAS_OWN_FORMAT))
		return SET_STREAMING_SVE;
	return read_header(tid, SET_SVE, header) && (header->flags & SVE_HAS_OWN_FORMAT) ? SET_SVE : 0;
}

bool vector_state_read(pid_t tid, struct vector_state *state)
{
	struct saved_vectors saved = { 0 };
	if (!register_set_read(tid, NT_FPREGSET, &saved.common, &(size_t){ sizeof saved.common }))
		return false;
	saved.sve_type = sve_set_in_use(tid, &saved.sve);
	memcpy(state->bytes, &saved, sizeof saved);
	size_t start = offsetof(struct saved_vectors, sve),
	       length = saved.sve_type ? saved.sve.bytes : sizeof saved.sve;
	state->length = start + length;
	return !saved.sve_type || (state->length <= sizeof state->bytes &&
				   register_set_read(tid, (int)saved.sve_type, state->bytes + start, &length));
}

bool vector_state_reset(pid_t tid)
{
	return register_set_write(tid, NT_FPREGSET, &(struct user_fpsimd_struct){ 0 },
				  sizeof(struct user_fpsimd_struct));
}

bool vector_state_write(pid_t tid, const struct vector_state *state)
{
	struct saved_vectors saved = saved_in(state);
	size_t start = offsetof(struct saved_vectors, sve);
	return saved.sve_type
		       ? register_set_write(tid, (int)saved.sve_type, state->bytes + start, state->length - start)
		       : register_set_write(tid, NT_FPREGSET, &saved.common, sizeof saved.common);
}

bool vector_state_finish_restoring(pid_t tid, const struct vector_state *state)
{
	return vector_state_write(tid, state);
}

void thread_state_set_vectors(struct thread_state *thread, const struct vector_state *state)
{
	size_t start = offsetof(struct saved_vectors, sve);
	thread_state_take_set(thread, NT_FPREGSET, cursor_over(state->bytes, sizeof(struct user_fpsimd_struct)));
	thread_state_take_set(thread, saved_in(state).sve_type,
			      cursor_over(state->bytes + start, state->length - start));
}

/* 32 vector registers, and 17 predicates with a bit for each of their bytes. */
static size_t sve_bytes(const struct set_header *header)
{
	return 32 * (size_t)header->register_bytes + 17 * (size_t)header->register_bytes / 8;
}

static bool fits_in_frame(const struct set_header *sve)
{
	enum { OTHER_BYTES = sizeof(struct user_fpsimd_struct) + 64 };
	return sve_bytes(sve) + OTHER_BYTES <= sizeof((mcontext_t *)NULL)->__reserved;
}

/* No ordinary function may be called in SME's streaming mode or while its matrix is in use. */
bool machine_state_allows_calls(pid_t tid)
{
	struct set_header header;
	uint64_t shadow_stack[3] = { 0 };
	register_set_read(tid, SET_SHADOW_STACK, shadow_stack, &(size_t){ sizeof shadow_stack });
	int sve_set = sve_set_in_use(tid, &header);
	if (sve_set == SET_STREAMING_SVE || (sve_set && !fits_in_frame(&header)))
		return false;
	return !shadow_stack[0] && !(read_header(tid, SET_MATRIX, &header) && header.bytes > sizeof header);
}

/* Returns where the next record goes. */
static uint8_t *add_record(uint8_t *at, uint32_t type, uint64_t fields, const void *registers, size_t length)
{
	const struct record_header header = { type, ALIGN_UP(sizeof header + sizeof fields + length, 16) };
	memcpy(at, &header, sizeof header);
	memcpy(at + sizeof header, &fields, sizeof fields);
	memcpy(at + sizeof header + sizeof fields, registers, length);
	return at + header.bytes;
}

bool stub_frame_build(struct stub_frame *frame, const struct registers *resume, const struct vector_state *vectors,
		      uint64_t signal_mask)
{
	struct saved_vectors saved = saved_in(vectors);
	if (saved.sve_type && !fits_in_frame(&saved.sve))
		return false;
	/* The kernel passes over a signal stack with impossible flags, so the thread keeps its own. */
	struct signal_frame built = { .context.uc_stack.ss_flags = SS_ONSTACK | SS_DISABLE };
	mcontext_t *context = &built.context.uc_mcontext;
	memcpy(&built.context.uc_sigmask, &signal_mask, sizeof signal_mask);
	memcpy(context->regs, resume->values.regs, sizeof context->regs);
	context->sp = resume->values.sp;
	context->pc = resume->values.pc;
	context->pstate = resume->values.pstate;
	uint8_t *end = add_record(context->__reserved, RECORD_FLOATING_POINT,
				  saved.common.fpsr | (uint64_t)saved.common.fpcr << 32, saved.common.vregs,
				  sizeof saved.common.vregs);
	if (saved.sve_type)
		end = add_record(end, RECORD_SVE, saved.sve.register_bytes, vectors->bytes + sizeof saved,
				 sve_bytes(&saved.sve));
	/* The kernel reads no further than the empty record at the end. */
	frame->length = end + 2 * sizeof(struct record_header) - (uint8_t *)&built;
	memcpy(frame->bytes, &built, frame->length);
	return true;
}
