#include "preload/record/sender.h"

#include <string.h>
#include <sys/prctl.h>

#include "preload/platform/system.h"

HOT_VARIABLE _Atomic uint32_t current_epoch = 1;
HOT_VARIABLE _Atomic bool sender_claims_are_slow = true;
static _Atomic bool may_have_unseen_claims, has_guests;

void sender_choose_claims(bool may_be_quick)
{
	bool are_quick = MACHINE_HAS_LOCAL_CLAIM && may_be_quick && system_prepare_barrier();
	may_have_unseen_claims = are_quick;
	sender_claims_are_slow = !are_quick;
	if (has_guests)
		sender_claims_are_slow = true;
}

static void forbid_quick_claims(void)
{
	/* A thread that has just chosen the quick way sees the new epoch, and so goes on to take a lock. */
	if (!atomic_exchange(&sender_claims_are_slow, true))
		epoch_advance();
}

void sender_expect_guests(void)
{
	has_guests = true;
	forbid_quick_claims();
}

bool sender_end_quick_claims(void)
{
	if (!may_have_unseen_claims)
		return true;
	forbid_quick_claims();
	if (!system_barrier())
		return false;
	may_have_unseen_claims = false;
	return true;
}

static bool is_abandoned(uintptr_t claim, long tid)
{
	const struct call_frame *frame = (const void *)(claim & ((UINT64_C(1) << MACHINE_STACK_ADDRESS_BITS) - 1));
	uintptr_t slot = (uintptr_t)&frame->return_address, now;
	if (system_copy(tid, &now, slot, sizeof now) != SYSTEM_READABLE)
		return !system_is_mapped(slot);
	atomic_thread_fence(memory_order_acquire); /* Pairs with sender_release(). */
	return ((uintptr_t)frame | now << MACHINE_STACK_ADDRESS_BITS) != claim;
}

bool sender_claim_if_abandoned(struct sender *sender, const struct call_frame *frame, long tid)
{
	enum { SUSPECTED = 1 };
	/* The hook may leave and come back while we look at its frame. That takes the mark off. */
	uintptr_t claim = sender->claim, marked = claim | SUSPECTED, own = sender_claim_of(frame);
	if (!claim || !atomic_compare_exchange_strong(&sender->claim, &claim, marked))
		return false;
	claim &= ~(uintptr_t)SUSPECTED;
	return (claim == own || is_abandoned(claim, tid)) &&
	       atomic_compare_exchange_strong(&sender->claim, &marked, own);
}

NOINLINE uint64_t *sender_begin(struct sender *sender, size_t words)
{
	if (lane_has_room(&sender->lane, words) || lane_make_room(&sender->lane, words))
		return lane_begin(&sender->lane);
	epoch_advance();
	return NULL;
}

void sender_send(struct sender *sender, enum wire_op op, uint64_t value, const void *payload, size_t payload_bytes)
{
	size_t words = (payload_bytes + sizeof(uint64_t) - 1) / sizeof(uint64_t);
	uint64_t *record = sender_begin(sender, 1 + words);
	if (!record)
		return;
	record[words] = 0;
	record[0] = wire_head(op, words, value);
	if (payload_bytes)
		memcpy(record + 1, payload, payload_bytes);
	lane_commit(&sender->lane, record + 1 + words);
}

void sender_send_pair_slowly(struct sender *sender, enum wire_op op, uint64_t value, uint64_t word)
{
	sender_send(sender, op, value, &word, sizeof word);
}

void sender_send_text(struct sender *sender, enum wire_text purpose, const char *text)
{
	sender_send(sender, WIRE_TEXT, purpose, text, strnlen(text, WIRE_MAX_TEXT_BYTES));
}

bool sender_wait(struct sender *sender)
{
	if (lane_wait_until_drained(&sender->lane))
		return true;
	epoch_advance();
	return false;
}

void sender_stop_recording(struct sender *sender, enum wire_stop_cause cause)
{
	sender->lane.header->stop_cause = cause;
	epoch_advance();
}

/* clang compares the names with an instruction that needs an aligned stack, and has no unaligned form. */
MACHINE_ALIGNS_STACK void sender_announce(struct sender *sender, bool in_child)
{
	if (!sender->announced)
		ticket_check_thread(sender->lane.header);
	struct wire_thread thread = { .first_lane = sender->thread_index };
	bool has_name = SYSCALL(SYS_prctl, PR_GET_NAME, thread.name) == 0;
	bool is_news = !sender->announced || (has_name && memcmp(thread.name, sender->name, sizeof thread.name) != 0);
	if (is_news)
		sender_send(sender, WIRE_THREAD, !sender->announced, &thread, sizeof thread);
	/* No hook sees the parent of a vfork go on, so each call reads the name until one is the parent's. */
	sender->has_childs_name = in_child && (is_news || sender->has_childs_name);
	if (sender->has_childs_name)
		sender_outdate(sender);
	memcpy(sender->name, thread.name, sizeof thread.name);
	sender->announced = true;
}

void sender_trim(struct sender *sender)
{
	stack_cache_clear(&sender->stacks);
	system_discard(sender->walk.fresh, sizeof *sender - offsetof(struct sender, walk.fresh));
}
