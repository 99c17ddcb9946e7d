/* A sender is what one flow of control needs to send records: a lane, and the walker's memory of its previous stack.
 *
 * A thread nearly always has just one. But a signal handler, a coroutine that a timer has switched to, or a child of
 * clone(CLONE_VM) can enter a hook while another flow with the same thread-local storage is inside one. So each stay in
 * the recorder first claims a sender with an atomic instruction, and takes a spare if that one is in use.
 *
 * Only the flow that holds the claim touches a sender, but for the fields that are marked otherwise. Claiming and then
 * reading the epoch are both sequentially consistent, as are advancing the epoch and then reading the claims. So either
 * a flow sees that its recording has ended, or whoever would unmap that recording sees the claim.
 *
 * That barrier is a quarter of the hooks' time. So a thread claims its own first sender quickly where it can: with an
 * instruction that no signal can split, but that other processors see a moment later. In return no other task may claim
 * that sender, and whoever reads the claims calls sender_end_quick_claims() first. */
#pragma once

#include <link.h>

#include "preload/record/epoch.h"
#include "preload/transport/lane.h"
#include "preload/unwind/stack_cache.h"

/* All zero in a forked child. */
struct sender {
	_Atomic uintptr_t claim; /* 0, or the sender_claim_of() the hook that is using it. */
	_Atomic uint32_t epoch;  /* The rest is up to date while this is the current one. */
	bool sampling, finding_leaks, uses_libunwind;
	bool sends_freed_sizes; /* After an attach, the collector does not know the size of older blocks. */
	bool announced;
	bool has_childs_name; /* The collector has the name of a child that shares the thread's memory. */
	/* Smaller allocations can take the quickest way. It is 0 with any of the first three above, or an interpreter.
	 */
	uint64_t quick_bytes;
	/* Frees take the quickest way unless this is deleting a module. A stand-in that always is takes its place where
	 * each free may be that of a module in another namespace, concern an interpreter, or need its size. */
	const struct r_debug *loader;
	struct stack_cache stacks;
	struct lane lane;
	const struct r_debug *loader_with_sizes; /* Like `loader`, for frees that need nothing but their size. */
	uint32_t unload_count;                   /* That of the tables, when `stacks` was last known to be right. */
	struct scripts *scripts;
	struct script_sender *script; /* NULL until the process has an interpreter. */
	const void *resizing;         /* The block of the latest WIRE_RELEASE_BEGIN. */
	char name[16];

	/* Written under the process's lock. */
	struct recording *recording;
	struct sender *_Atomic spare; /* The same thread's next one. */
	struct sender *next;
	uint32_t index, thread_index; /* The number of its lane, and of the lane of its thread's first sender. */
	pid_t pid;

	struct walk walk;
};

/* The hook's frame, under the low bits of what it will return to. When those change, the hook is gone. */
ALWAYS_INLINE uintptr_t sender_claim_of(const struct call_frame *frame)
{
	return machine_untagged((uintptr_t)frame) | frame->return_address << MACHINE_STACK_ADDRESS_BITS;
}

ALWAYS_INLINE bool sender_claim(struct sender *sender, const struct call_frame *frame)
{
	uintptr_t unclaimed = 0;
	return atomic_compare_exchange_strong(&sender->claim, &unclaimed, sender_claim_of(frame));
}

/* False while no task is known to share another's thread-local storage. Once set it stays so. */
extern _Atomic bool sender_claims_are_slow __attribute__((visibility("hidden")));

/* Once in each process, before any claim. Quick claims need system_barrier(), and a library that was there from the
 * program's start, since an earlier clone() would have gone unseen. */
void sender_choose_claims(bool may_be_quick);

/* Before another task comes to share a thread's storage. */
void sender_expect_guests(void);

/* For the calling thread's first sender. */
ALWAYS_INLINE bool sender_claim_own(struct sender *sender, const struct call_frame *frame)
{
	if (!MACHINE_HAS_LOCAL_CLAIM || UNLIKELY(atomic_load_explicit(&sender_claims_are_slow, memory_order_relaxed)) ||
	    UNLIKELY(atomic_load_explicit(&sender->claim, memory_order_relaxed)))
		return sender_claim(sender, frame);
	return machine_claim_locally(&sender->claim, sender_claim_of(frame));
}

/* Afterwards all claims can be seen, and later ones take the barrier. Fails if the kernel refuses. */
bool sender_end_quick_claims(void);

ALWAYS_INLINE void sender_release(struct sender *sender)
{
	atomic_store_explicit(&sender->claim, 0, memory_order_release);
	/* Whoever sees the hook's frame overwritten must see this too, or would take the claim for abandoned. */
	atomic_thread_fence(memory_order_release);
}

/* Takes over a claim whose hook a signal handler has jumped out of. One caller at a time, with its own thread's id. */
bool sender_claim_if_abandoned(struct sender *sender, const struct call_frame *frame, long tid);

/* Where to write a record before lane_commit(), or NULL if the recording has ended. */
uint64_t *sender_begin(struct sender *sender, size_t words);

/* The payload is padded with NULs. */
void sender_send(struct sender *sender, enum wire_op op, uint64_t value, const void *payload, size_t payload_bytes);
void sender_send_text(struct sender *sender, enum wire_text purpose, const char *text);

/* A record of one word, for a busy path. */
ALWAYS_INLINE void sender_send_value(struct sender *sender, enum wire_op op, uint64_t value)
{
	if (UNLIKELY(!lane_has_room(&sender->lane, 1))) {
		sender_send(sender, op, value, NULL, 0);
		return;
	}
	uint64_t *record = lane_begin(&sender->lane);
	*record = wire_head(op, 0, value);
	lane_commit_quickly(&sender->lane, record + 1);
}

void sender_send_pair_slowly(struct sender *sender, enum wire_op op, uint64_t value, uint64_t word);

/* Likewise, with one more word. */
ALWAYS_INLINE void sender_send_pair(struct sender *sender, enum wire_op op, uint64_t value, uint64_t word)
{
	if (UNLIKELY(!lane_has_room(&sender->lane, 2))) {
		sender_send_pair_slowly(sender, op, value, word);
		return;
	}
	lane_commit_pair(&sender->lane, lane_begin(&sender->lane), wire_head(op, 1, value), word);
}

/* Waits until the collector has taken all that was sent. Fails if the recording has ended. */
bool sender_wait(struct sender *sender);

/* Ends the recording, and tells the collector why. The next hook clears it away. */
void sender_stop_recording(struct sender *sender, enum wire_stop_cause cause);

/* Has the next hook bring the sender up to date. It needs no claim. */
static inline void sender_outdate(struct sender *sender)
{
	/* Not 0, which would say that a claim is not for writing. */
	sender->epoch = current_epoch - 1 ?: UINT32_MAX;
}

/* Sends the calling task's name, if the collector does not have it. */
void sender_announce(struct sender *sender, bool in_child);

/* Gives back most of the memory of a sender that has no recording. */
void sender_trim(struct sender *sender);
