#include "preload/record/recorder.h"

#include <signal.h>
#include <string.h>
#include <sys/prctl.h>

#include "preload/hooks/leak_search.h"
#include "preload/record/sampler.h"

#ifdef HEAPTRACK_VERIFY_STACKS
#include "tests/verify/verify_stack.h"
#else
#define verify_stack(walk, frame) ((void)0)
#endif

const struct r_debug *recorder_loader;

ALWAYS_INLINE bool try_to_enter(struct thread *thread, const struct call_frame *frame)
{
	if (UNLIKELY(thread->busy))
		return false;
	thread->busy_return_address = frame->return_address;
	atomic_signal_fence(memory_order_seq_cst);
	thread->busy = frame;
	atomic_signal_fence(memory_order_seq_cst);
	if (LIKELY(thread->epoch == atomic_load_explicit(&recording_epoch, memory_order_relaxed)))
		return true;
	thread->busy = NULL;
	return false;
}

/* Whether a signal handler has jumped out of the hook that was in the recorder, rather than being inside it still. */
static bool was_abandoned(const struct thread *thread, const struct call_frame *frame)
{
	const struct call_frame *busy = thread->busy;
	if (!system_is_readable((uintptr_t)&busy->return_address) ||
	    busy->return_address != thread->busy_return_address)
		return true;
	stack_t signal_stack = { 0 };
	return frame >= busy && SYSCALL(SYS_sigaltstack, NULL, &signal_stack) == 0 &&
	       !(signal_stack.ss_flags & SS_ONSTACK);
}

static NOINLINE struct thread *enter_slowly(struct thread *thread, const struct call_frame *frame)
{
	if (thread->busy) {
		bool abandoned = was_abandoned(thread, frame);
		if (thread->recording && thread->epoch == recording_epoch)
			thread->lane.header->missed_calls++;
		if (!abandoned)
			return NULL;
		thread->recording = NULL;
		thread->busy = NULL;
	}
	do
		thread = recording_synchronise();
	while (thread && !try_to_enter(thread, frame));
	return thread;
}

struct thread *recorder_enter(const struct call_frame *frame)
{
	struct thread *thread = recorder_thread();
	return !thread || try_to_enter(thread, frame) ? thread : enter_slowly(thread, frame);
}

NOINLINE uint64_t *recorder_begin(struct thread *thread, size_t words)
{
	if (lane_has_room(&thread->lane, words) || lane_make_room(&thread->lane, words))
		return lane_begin(&thread->lane);
	recording_stop(thread->recording, WIRE_RUNNING);
	return NULL;
}

void recorder_send(struct thread *thread, enum wire_op op, uint64_t value, const void *payload, size_t payload_bytes)
{
	size_t words = (payload_bytes + sizeof(uint64_t) - 1) / sizeof(uint64_t);
	uint64_t *record = recorder_begin(thread, 1 + words);
	if (!record)
		return;
	record[words] = 0;
	record[0] = wire_head(op, words, value);
	if (payload_bytes)
		memcpy(record + 1, payload, payload_bytes);
	lane_commit(&thread->lane, record + 1 + words);
}

ALWAYS_INLINE void send_with_stack(struct thread *thread, const void *block, size_t size, unsigned call,
				   const struct call_frame *frame)
{
	struct walk *walk = &thread->walk;
	walk_stack(walk, atomic_load_explicit(&thread->recording->steps, memory_order_acquire), frame);
	verify_stack(walk, frame);
	if (UNLIKELY(thread->recording->scripts.active))
		scripts_send_stack(thread, call & (CALL_UNWRITTEN - 1), frame);
	size_t count = walk->fresh_count;
	uint64_t *record = LIKELY(lane_has_room(&thread->lane, 2 + count)) ? lane_begin(&thread->lane)
									   : recorder_begin(thread, 2 + count);
	if (UNLIKELY(!record))
		return;
	record[0] = wire_head(call & (CALL_UNWRITTEN - 1), 1 + count, (uintptr_t)block);
	record[1] = wire_allocation(size, call >> 8, walk->kept_count);
	for (size_t i = 0; i < count; i++)
		record[2 + i] = walk->fresh[i].address;
	lane_commit(&thread->lane, record + 2 + count);
}

static NOINLINE void take_sample(struct thread *thread, const void *block)
{
	thread->skip_bytes = sampler_draw(&thread->random_state, thread->lane.header->sample_bytes);
	thread->skip_bytes_after_sample = thread->skip_bytes;
	thread->sampled_block = block;
	_Atomic uint8_t *count = &connection_filter[wire_filter_slot((uintptr_t)block)];
	for (uint8_t seen = *count;
	     block && seen != UINT8_MAX && !atomic_compare_exchange_weak(count, &seen, seen + 1);)
		;
}

void recorder_note_allocation(struct thread *thread, const void *block, size_t size, unsigned call,
			      const struct call_frame *frame)
{
	if (UNLIKELY(block && block == thread->last_block)) {
		if (thread->sampling)
			sampler_note_nested_call();
		return;
	}
	if (UNLIKELY(!try_to_enter(thread, frame)) && !(thread = enter_slowly(thread, frame)))
		return;
	if (UNLIKELY(thread->sampling) && !thread->recording->paused)
		take_sample(thread, block);
	if (UNLIKELY(thread->finding_leaks) && block && (call & CALL_UNWRITTEN))
		leak_search_wipe((void *)block, size);
	if (LIKELY(block))
		send_with_stack(thread, block, size, call, frame);
	thread->last_block = block;
	recorder_leave(thread);
}

static NOINLINE void note_release_slowly(struct thread *thread, const void *block, enum wire_op op)
{
	if (recorder_loader->r_state == RT_DELETE)
		modules_note_loader_free(thread, block);
	if (thread->recording->scripts.watches_frees)
		scripts_note_release(thread, block);
	if (thread->sampling && block == thread->sampled_block && thread->skip_bytes == thread->skip_bytes_after_sample)
		recorder_send(thread, WIRE_STILL_LATEST, (uintptr_t)block, NULL, 0);
	recorder_send(thread, op, (uintptr_t)block, NULL, 0);
	recorder_leave(thread);
}

static NOINLINE void enter_and_note_release(struct thread *thread, const void *block, enum wire_op op,
					    const struct call_frame *frame)
{
	thread = enter_slowly(thread, frame);
	if (thread)
		note_release_slowly(thread, block, op);
}

void recorder_note_release(struct thread *thread, const void *block, enum wire_op op, const struct call_frame *frame)
{
	if (UNLIKELY(!try_to_enter(thread, frame))) {
		enter_and_note_release(thread, block, op, frame);
	} else if (UNLIKELY(recorder_loader->r_state == RT_DELETE || thread->sampling ||
			    thread->recording->scripts.watches_frees || !lane_has_room(&thread->lane, 1))) {
		note_release_slowly(thread, block, op);
	} else {
		uint64_t *record = lane_begin(&thread->lane);
		*record = wire_head(op, 0, (uintptr_t)block);
		lane_commit(&thread->lane, record + 1);
		recorder_leave(thread);
	}
}

void recorder_note_with_stack(enum wire_op op, const void *address, size_t size, const struct call_frame *frame)
{
	struct thread *thread = recorder_enter(frame);
	if (!thread)
		return;
	if (op != WIRE_MAP || !thread->recording->paused)
		send_with_stack(thread, address, size, op, frame);
	recorder_leave(thread);
}

NOINLINE void recorder_note(enum wire_op op, uint64_t value, const void *payload, size_t payload_bytes)
{
	struct thread *thread = recorder_enter(CALL_FRAME);
	if (!thread)
		return;
	recorder_send(thread, op, value, payload, payload_bytes);
	recorder_leave(thread);
}

void recorder_note_text(enum wire_text kind, const char *text)
{
	recorder_note(WIRE_TEXT, kind, text, strnlen(text, WIRE_MAX_TEXT_BYTES));
}

void recorder_announce_thread(struct thread *thread)
{
	/* If the epoch has moved on, the thread will be back here before it sends anything. */
	if (!try_to_enter(thread, CALL_FRAME))
		return;
	char name[sizeof thread->name] = "";
	bool has_name = SYSCALL(SYS_prctl, PR_GET_NAME, name) == 0;
	if (!thread->announced || (has_name && memcmp(name, thread->name, sizeof name) != 0))
		recorder_send(thread, WIRE_THREAD, !thread->announced, name, sizeof name);
	memcpy(thread->name, name, sizeof name);
	thread->announced = true;
	recorder_leave(thread);
}
