#include "preload/hooks/entry_handlers.h"

#include "preload/hooks/allocation.h"

typedef size_t entry_function(ENTRY_PARAMETERS);
typedef size_t free_function(size_t a, size_t b, size_t c);

#define CALL_REAL(hook) ((entry_function *)(hook)->real)(ENTRY_ARGUMENTS)

/* While the real function runs, the thread notes whose it is. That is cleared and not restored afterwards, so that an
 * exception or a switch of coroutines cannot leave it wrong for long. */
#define INSIDE(thread, hook, real_call) \
	({ \
		(thread)->entered = (hook); \
		size_t result_ = real_call; \
		(thread)->entered = NULL; \
		result_; \
	})

/* glibc frees the blocks in the cache of a thread that ends, which the program has freed already. */
ALWAYS_INLINE bool is_libcs_own_call(const struct hook *hook, const struct call_frame *frame)
{
	return hook->is_libcs && UNLIKELY(elf_image_holds(&hook->module->image.elf, frame->return_address)) &&
	       machine_is_direct_call(frame->return_address, hook->entry);
}

ALWAYS_INLINE size_t argument(const struct machine_call *call, unsigned number, size_t otherwise)
{
	return number ? call->arguments[number - 1] : otherwise;
}

static size_t size_of(const struct machine_call *call, struct entry_shape shape)
{
	return array_bytes(argument(call, shape.count, 1), argument(call, shape.size, 0));
}

static unsigned describe_call(const struct machine_call *call, struct entry_shape shape)
{
	size_t alignment = argument(call, shape.alignment, shape.flags & ENTRY_PAGE_ALIGNED ? MACHINE_PAGE_BYTES : 0);
	unsigned op = shape.op;
	if (shape.flags & ENTRY_LOG2_ALIGNMENT && (alignment = (size_t)1 << (alignment & 63)) > 1)
		op = WIRE_ALIGNED;
	return recorder_call(op | (shape.flags & ENTRY_UNWRITTEN ? CALL_UNWRITTEN : 0), alignment);
}

static size_t measure(const struct hook *hook, void *block)
{
	if (hook->shape.flags & ENTRY_COPIES_TEXT)
		return strlen(block) + 1;
	return hook->usable_size ? hook->usable_size(block) : 0;
}

static size_t allocate(struct thread *thread, const struct machine_call *call, const struct hook *hook,
		       const struct call_frame *frame)
{
	struct entry_shape shape = hook->shape;
	size_t size = size_of(call, shape);
	bool wanted = shape.size && recorder_wants_allocation(thread, size);
	size_t result = INSIDE(thread, hook, machine_call_with(call, hook->real));
	void **place = (void **)argument(call, shape.block, 0), *block = place ? NULL : (void *)result;
	if (shape.flags & ENTRY_INDIRECT)
		block = (int)result || !place ? NULL : *place;
	if (!shape.size && block)
		wanted = recorder_wants_allocation(thread, size = measure(hook, block));
	if (wanted)
		recorder_note_allocation(thread, block, size, describe_call(call, shape), frame);
	return result;
}

static size_t resize(struct thread *thread, const struct machine_call *call, const struct hook *hook,
		     const struct call_frame *frame)
{
	struct entry_shape shape = hook->shape;
	size_t size = size_of(call, shape);
	void *old = (void *)argument(call, shape.block, 0), **place = shape.flags & ENTRY_INDIRECT ? old : NULL;
	struct resize begun = resize_begin(hook, place ? *place : old, size, frame);
	size_t result = INSIDE(thread, hook, machine_call_with(call, hook->real));
	void *block = (void *)result;
	if (shape.flags & ENTRY_INDIRECT)
		block = (int)result || !place ? NULL : *place;
	bool released = block || (shape.flags & ENTRY_FREES_ON_FAILURE) || (place && !(int)result) ||
			(!size && (shape.flags & ENTRY_FREES_IF_EMPTY));
	resize_finish(begun, block, size, released, frame);
	return result;
}

static size_t resize_in_place(struct thread *thread, const struct machine_call *call, const struct hook *hook,
			      const struct call_frame *frame)
{
	size_t size = size_of(call, hook->shape), granted = INSIDE(thread, hook, machine_call_with(call, hook->real));
	const void *block = (const void *)argument(call, hook->shape.block, 0);
	if (granted >= size)
		resize_finish(resize_begin(hook, block, size, frame), block, size, true, frame);
	return granted;
}

static size_t release(struct thread *thread, const struct machine_call *call, const struct hook *hook,
		      const struct call_frame *frame)
{
	const void *block = (const void *)argument(call, hook->shape.block, 0);
	if (hook->shape.action == ENTRY_DESTROYS_HEAP)
		recorder_note_text(WIRE_TEXT_MISSING, "mi_heap_destroy freed blocks unseen; they still count as live");
	else if (block && !recorder_rules_out_free(block))
		recorder_note_release(thread, hook, block, WIRE_FREE, frame);
	return INSIDE(thread, hook, machine_call_with(call, hook->real));
}

static size_t handle(const struct machine_call *call, const struct hook *hook, const struct call_frame *frame)
{
	struct thread *thread = recorder_thread();
	if (!thread || is_inner_call(thread, frame) || is_libcs_own_call(hook, frame))
		return machine_call_with(call, hook->real);
	switch (hook->shape.action) {
	case ENTRY_ALLOCATES:
		return allocate(thread, call, hook, frame);
	case ENTRY_RESIZES:
		return resize(thread, call, hook, frame);
	case ENTRY_RESIZES_IN_PLACE:
		return resize_in_place(thread, call, hook, frame);
	default:
		return release(thread, call, hook, frame);
	}
}

static NOINLINE size_t handle_with_frame(ENTRY_PARAMETERS, machine_hook_parameter hook)
{
	size_t result =
		handle(&(struct machine_call){ .arguments = { ENTRY_ARGUMENTS } }, machine_hook_of(hook), CALL_FRAME);
	KEEP_FRAME();
	return result;
}

/* A library that is idle must leave nothing on the stack, and take next to no time. */
NOINLINE size_t entry_handle_any(ENTRY_PARAMETERS, machine_hook_parameter parameter)
{
	const struct hook *hook = machine_hook_of(parameter);
	if (!recorder_thread())
		return CALL_REAL(hook);
	return handle_with_frame(ENTRY_ARGUMENTS, parameter);
}

static NOINLINE size_t record_malloc(ENTRY_PARAMETERS, machine_hook_parameter parameter)
{
	const struct hook *hook = machine_hook_of(parameter);
	struct thread *thread = thread_current;
	size_t block = INSIDE(thread, hook, CALL_REAL(hook));
	recorder_note_allocation(thread, (void *)block, a,
				 hook->shape.op | (hook->shape.flags & ENTRY_UNWRITTEN ? CALL_UNWRITTEN : 0),
				 CALL_FRAME);
	KEEP_FRAME();
	return block;
}

size_t entry_handle_malloc(ENTRY_PARAMETERS, machine_hook_parameter parameter)
{
	const struct hook *hook = machine_hook_of(parameter);
	struct thread *thread = recorder_ready_thread();
	if (UNLIKELY(!thread || thread->entered))
		return entry_handle_any(ENTRY_ARGUMENTS, parameter);
	if (recorder_wants_allocation(thread, a))
		return record_malloc(ENTRY_ARGUMENTS, parameter);
	return INSIDE(thread, hook, CALL_REAL(hook));
}

/* No known free has more than three arguments, and fewer are quicker to keep. */
static NOINLINE size_t record_free(size_t a, size_t b, size_t c, const struct hook *hook, struct thread *thread)
{
	if (a && !is_libcs_own_call(hook, CALL_FRAME))
		recorder_note_release(thread, hook, (void *)a, WIRE_FREE, CALL_FRAME);
	return INSIDE(thread, hook, ((free_function *)hook->real)(a, b, c));
}

size_t entry_handle_free(size_t a, size_t b, size_t c, machine_hook_parameter parameter)
{
	const struct hook *hook = machine_hook_of(parameter);
	if (recorder_rules_out_free((void *)a))
		return ((free_function *)hook->real)(a, b, c);
	struct thread *thread = recorder_ready_thread();
	if (UNLIKELY(!thread || thread->entered))
		return entry_handle_any(a, b, c, 0, 0, 0, parameter);
	return record_free(a, b, c, hook, thread);
}

#define HANDLER(name, function) \
	static struct hook handler_##function __attribute__((section("heaptrack_hooks"), used, aligned(8))) = { \
		.symbol = (name), .replacement = (void *)(function), .scope = HOOK_HANDLER \
	}

HANDLER(HANDLER_OF_MALLOC, entry_handle_malloc);
HANDLER(HANDLER_OF_FREE, entry_handle_free);
HANDLER(HANDLER_OF_ANY, entry_handle_any);
HANDLER(HANDLER_KEEPING_REGISTERS, handle);
