#include "preload/hooks/entry_handlers.h"

#include "preload/hooks/allocation.h"

typedef struct machine_result entry_function(ENTRY_PARAMETERS);
typedef struct machine_result free_function(size_t a, size_t b, size_t c);

#define CALL_REAL(hook) ((entry_function *)(hook)->real)(ENTRY_ARGUMENTS)

/* While the real function runs, the thread notes whose it is. That is cleared and not restored afterwards, so that an
 * exception or a switch of coroutines cannot leave it wrong for long. */
#define INSIDE(thread, hook, real_call) \
	({ \
		(thread)->entered = (hook); \
		struct machine_result result_ = real_call; \
		(thread)->entered = NULL; \
		result_; \
	})

/* glibc frees the blocks in the cache of a thread that ends, which the program has freed already. */
ALWAYS_INLINE bool is_libcs_own_call(const struct hook *hook, const struct call_frame *frame)
{
	return hook->is_libcs && UNLIKELY(elf_image_holds(&hook->module->image.elf, frame->return_address)) &&
	       machine_is_direct_call(frame->return_address, hook->entry);
}

/* The caller's stack may end within the words that could be arguments. */
static NOINLINE struct machine_result call_as_entered(const struct machine_call *call, const struct hook *hook,
						      const struct call_frame *frame)
{
	size_t words[MACHINE_STACK_ARGUMENTS] = { 0 };
	const size_t *stack = (const size_t *)call_frame_sp(frame);
	for (size_t i = 0; i < MACHINE_STACK_ARGUMENTS; i++) {
		if ((uintptr_t)&stack[i] % MACHINE_MIN_PAGE_BYTES == 0 &&
		    system_probe((uintptr_t)&stack[i]) == SYSTEM_UNREADABLE)
			break;
		words[i] = stack[i];
	}
	return machine_call_as_entered(call, hook->real, words);
}

ALWAYS_INLINE struct machine_result call_real(const struct machine_call *call, const struct hook *hook,
					      const struct call_frame *frame)
{
	return hook->keeps_registers ? call_as_entered(call, hook, frame) : machine_call_with(call, hook->real);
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
	size_t alignment = argument(call, shape.alignment, shape.flags & ENTRY_PAGE_ALIGNED ? machine_page_bytes() : 0);
	unsigned op = shape.op;
	if (shape.flags & ENTRY_LOG2_ALIGNMENT && (alignment = (size_t)1 << (alignment & 63)) > 1)
		op = WIRE_ALIGNED;
	return recorder_call(op | (shape.flags & ENTRY_UNWRITTEN ? CALL_UNWRITTEN : 0), alignment);
}

static size_t measure(const struct hook *hook, void *block, struct machine_result result)
{
	if (hook->shape.flags & ENTRY_RETURNS_SIZE)
		return result.second;
	if (hook->shape.flags & ENTRY_COPIES_TEXT)
		return strlen(block) + 1;
	return hook->usable_size ? hook->usable_size(block) : 0;
}

static struct machine_result allocate(struct thread *thread, const struct machine_call *call, const struct hook *hook,
				      const struct call_frame *frame)
{
	struct entry_shape shape = hook->shape;
	size_t size = size_of(call, shape);
	bool wanted = shape.size && recorder_wants_allocation(thread, size);
	struct machine_result result = INSIDE(thread, hook, call_real(call, hook, frame));
	void **place = (void **)argument(call, shape.block, 0), *block = place ? NULL : (void *)result.first;
	if (shape.flags & ENTRY_INDIRECT)
		block = (int)result.first || !place ? NULL : *place;
	if (!shape.size && block)
		wanted = recorder_wants_allocation(thread, size = measure(hook, block, result));
	if (wanted)
		recorder_note_allocation(thread, block, size, describe_call(call, shape), frame);
	return result;
}

static struct machine_result resize(struct thread *thread, const struct machine_call *call, const struct hook *hook,
				    const struct call_frame *frame)
{
	struct entry_shape shape = hook->shape;
	size_t size = size_of(call, shape);
	void *old = (void *)argument(call, shape.block, 0), **place = shape.flags & ENTRY_INDIRECT ? old : NULL;
	struct resize begun = resize_begin(hook, place ? *place : old, size, frame);
	struct machine_result result = INSIDE(thread, hook, call_real(call, hook, frame));
	void *block = (void *)result.first;
	if (shape.flags & ENTRY_INDIRECT)
		block = (int)result.first || !place ? NULL : *place;
	bool released = block || (shape.flags & ENTRY_FREES_ON_FAILURE) || (place && !(int)result.first) ||
			(!size && (shape.flags & ENTRY_FREES_IF_EMPTY));
	resize_finish(begun, block, size, released, frame);
	return result;
}

static struct machine_result resize_in_place(struct thread *thread, const struct machine_call *call,
					     const struct hook *hook, const struct call_frame *frame)
{
	size_t size = size_of(call, hook->shape);
	struct machine_result granted = INSIDE(thread, hook, call_real(call, hook, frame));
	const void *block = (const void *)argument(call, hook->shape.block, 0);
	if (granted.first >= size)
		resize_finish(resize_begin(hook, block, size, frame), block, size, true, frame);
	return granted;
}

static struct machine_result release(struct thread *thread, const struct machine_call *call, const struct hook *hook,
				     const struct call_frame *frame)
{
	const void *block = (const void *)argument(call, hook->shape.block, 0);
	if (hook->shape.action == ENTRY_DESTROYS_HEAP)
		recorder_note_text(WIRE_TEXT_MISSING, "mi_heap_destroy freed blocks unseen; they still count as live");
	else if (block && !recorder_rules_out_free(block))
		recorder_note_release(thread, hook, block, WIRE_FREE, frame);
	return INSIDE(thread, hook, call_real(call, hook, frame));
}

/* A program's own allocator may make room by freeing blocks that it has given out. */
static bool frees_another_block(const struct thread *thread, const struct hook *hook, const void *block)
{
	const struct hook *outer = thread->entered;
	return hook->shape.action == ENTRY_FREES && hook->keeps_registers && outer && outer->keeps_registers && block &&
	       block != thread->entered_block;
}

static struct machine_result handle(const struct machine_call *call, const struct hook *hook,
				    const struct call_frame *frame)
{
	struct thread *thread = recorder_thread();
	if (!thread || hook->is_off || is_libcs_own_call(hook, frame))
		return call_real(call, hook, frame);
	const void *block = (const void *)argument(call, hook->shape.block, 0);
	if (is_inner_call(thread, frame)) {
		if (frees_another_block(thread, hook, block) && !recorder_rules_out_free(block))
			recorder_note_release(thread, hook, block, WIRE_FREE, frame);
		return call_real(call, hook, frame);
	}
	thread->entered_block = block;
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

static NOINLINE struct machine_result handle_with_frame(ENTRY_PARAMETERS, machine_hook_parameter hook)
{
	struct machine_result result =
		handle(&(struct machine_call){ .arguments = { ENTRY_ARGUMENTS } }, machine_hook_of(hook), CALL_FRAME);
	KEEP_FRAME();
	return result;
}

/* An idle library must leave nothing on the stack, and nor must an inner call, which may be one turn of a loop. */
NOINLINE struct machine_result entry_handle_any(ENTRY_PARAMETERS, machine_hook_parameter parameter)
{
	const struct hook *hook = machine_hook_of(parameter);
	const struct thread *thread = recorder_thread();
	if (!thread || hook->is_off || is_inner_caller(thread, (uintptr_t)__builtin_return_address(0)))
		return CALL_REAL(hook);
	return handle_with_frame(ENTRY_ARGUMENTS, parameter);
}

static NOINLINE struct machine_result record_malloc(ENTRY_PARAMETERS, machine_hook_parameter parameter)
{
	const struct hook *hook = machine_hook_of(parameter);
	struct thread *thread = thread_current;
	void *block = (void *)INSIDE(thread, hook, CALL_REAL(hook)).first;
	unsigned call = hook->shape.op | (hook->shape.flags & ENTRY_UNWRITTEN ? CALL_UNWRITTEN : 0);
	block = note_inline(thread, block, a, call, CALL_FRAME);
	KEEP_FRAME();
	return (struct machine_result){ (size_t)block, 0 };
}

struct machine_result entry_handle_malloc(ENTRY_PARAMETERS, machine_hook_parameter parameter)
{
	const struct hook *hook = machine_hook_of(parameter);
	struct thread *thread = recorder_ready_thread();
	if (UNLIKELY(!thread || thread->entered || hook->is_off))
		return entry_handle_any(ENTRY_ARGUMENTS, parameter);
	if (recorder_wants_allocation(thread, a))
		return record_malloc(ENTRY_ARGUMENTS, parameter);
	return INSIDE(thread, hook, CALL_REAL(hook));
}

/* No known free has more than three arguments, and fewer are quicker to keep. */
static NOINLINE struct machine_result record_free(size_t a, size_t b, size_t c, const struct hook *hook,
						  struct thread *thread)
{
	if (a && !is_libcs_own_call(hook, CALL_FRAME))
		quick_note_release(thread, hook, (void *)a, WIRE_FREE, CALL_FRAME);
	return INSIDE(thread, hook, ((free_function *)hook->real)(a, b, c));
}

struct machine_result entry_handle_free(size_t a, size_t b, size_t c, machine_hook_parameter parameter)
{
	const struct hook *hook = machine_hook_of(parameter);
	if (recorder_rules_out_free((void *)a))
		return ((free_function *)hook->real)(a, b, c);
	quick_prefetch_for_free((void *)a);
	struct thread *thread = recorder_ready_thread();
	if (UNLIKELY(!thread || thread->entered || hook->is_off))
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
