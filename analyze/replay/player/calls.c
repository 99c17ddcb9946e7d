#include "analyze/replay/player/calls.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "analyze/replay/player/gate.h"
#include "analyze/replay/player/stopwatch.h"
#include "analyze/replay/player/system.h"
#include "common/base/macros.h"

enum { PREFETCH_ENTRIES = 16 };

/* C++'s operators, if the allocator brings them. The forms that do not throw take a tag. */
void *cxx_new(size_t size, const void *tag) __asm__("_ZnwmRKSt9nothrow_t") __attribute__((weak));
void *cxx_new_aligned(size_t size, size_t alignment, const void *tag) __asm__("_ZnwmSt11align_val_tRKSt9nothrow_t")
	__attribute__((weak));
void cxx_delete(void *block) __asm__("_ZdlPv") __attribute__((weak));
void cxx_delete_aligned(void *block, size_t alignment) __asm__("_ZdlPvSt11align_val_t") __attribute__((weak));

static struct mailbox *mailbox;
static void **blocks;
static uint64_t touch_bytes, page_bytes;
static bool has_operators;

void calls_init(struct mailbox *shared)
{
	mailbox = shared;
	blocks = system_map((size_t)mailbox->slot_count * sizeof *blocks);
	page_bytes = getpagesize();
	touch_bytes = mailbox->touch_bytes;
	if (mailbox->job == JOB_BREAK_DOWN)
		sampler_install();
	has_operators = cxx_new && cxx_new_aligned && cxx_delete && cxx_delete_aligned;
}

ALWAYS_INLINE void *allocate_aligned(size_t size, size_t alignment)
{
	void *block;
	return posix_memalign(&block, MAX(alignment, sizeof block), size) == 0 ? block : NULL;
}

ALWAYS_INLINE void *allocate(struct entry entry, void *old)
{
	size_t alignment = (size_t)1 << entry.alignment_log2;
	/* The program's own sizes are passed on, 0 too. NOLINTBEGIN(clang-analyzer-optin.portability.UnixAPI) */
	switch (entry.type) {
	case CALL_MALLOC:
		return malloc(entry.size);
	case CALL_CALLOC:
		return calloc(1, entry.size);
	case CALL_NEW:
		return has_operators ? cxx_new(entry.size, "") : malloc(entry.size);
	case CALL_NEW_ALIGNED:
		return has_operators ? cxx_new_aligned(entry.size, alignment, "")
				     : allocate_aligned(entry.size, alignment);
	case CALL_ALIGNED:
		return allocate_aligned(entry.size, alignment);
	default:
		return realloc(old, entry.size);
	}
	/* NOLINTEND(clang-analyzer-optin.portability.UnixAPI) */
}

ALWAYS_INLINE void release(struct entry entry, void *block)
{
	if (entry.type == CALL_FREE || !has_operators)
		free(block);
	else if (entry.type == CALL_DELETE)
		cxx_delete(block);
	else
		cxx_delete_aligned(block, (size_t)1 << entry.alignment_log2);
}

/* Writes to each page of a block that lies beyond its first `from` bytes. A dry run has one byte for all. */
ALWAYS_INLINE void touch(volatile char *block, uint64_t from, uint64_t size, bool is_dry)
{
	size = MIN(size, touch_bytes);
	if (from >= size)
		return;
	for (uint64_t at = from; at < size; at += page_bytes)
		block[is_dry ? 0 : at] = 1;
	block[is_dry ? 0 : size - 1] = 1;
}

struct turn {
	struct stopwatch watch;
	struct player_totals *totals;
	struct sampler *sampler; /* NULL unless itemising. */
	char dry_block;
};

ALWAYS_INLINE void charge_to(struct turn *turn, int category, bool breaks_down)
{
	if (breaks_down)
		turn->sampler->category = category;
}

ALWAYS_INLINE void play_allocation(struct turn *turn, struct entry entry, uint64_t old_size, bool is_dry,
				   bool breaks_down)
{
	void *old = entry.type == CALL_REALLOC ? blocks[entry.slot] : NULL;
	charge_to(turn, category_of(entry.type), breaks_down);
	void *block = is_dry ? &turn->dry_block : allocate(entry, old);
	if (UNLIKELY(!block && entry.size))
		system_fail("it refused a request for %" PRIu64 " bytes (see ulimit -v)", (uint64_t)entry.size);
	charge_to(turn, CATEGORY_PAGES, breaks_down);
	touch(block, entry.type == CALL_REALLOC ? old_size : 0, entry.size, is_dry);
	charge_to(turn, SAMPLER_OWN_WORK, breaks_down);
	blocks[entry.slot] = block;
	turn->totals->allocations++;
}

ALWAYS_INLINE void play_release(struct turn *turn, struct entry entry, bool is_dry, bool breaks_down)
{
	void *block = *(void *volatile *)&blocks[entry.slot];
	charge_to(turn, category_of(entry.type), breaks_down);
	if (!is_dry)
		release(entry, block);
	charge_to(turn, SAMPLER_OWN_WORK, breaks_down);
}

static void start_clocks(struct turn *turn)
{
	if (turn->sampler)
		sampler_resume(turn->sampler);
	stopwatch_start(&turn->watch);
}

static void stop_clocks(struct turn *turn)
{
	turn->totals->cpu_ns += stopwatch_stop(&turn->watch);
	if (turn->sampler)
		sampler_pause(turn->sampler);
}

static NOINLINE void off_the_clock(struct turn *turn, void (*action)(_Atomic uint32_t *), _Atomic uint32_t *gate)
{
	stop_clocks(turn);
	action(gate);
	start_clocks(turn);
}

/* Returns the entry that ended the turn. */
ALWAYS_INLINE uint32_t play_entries(struct turn *turn, uint32_t at, bool is_dry, bool breaks_down)
{
	const struct entry *entries = mailbox->entries;
	for (uint64_t old_size = 0;;) {
		struct entry entry = entries[at];
		__builtin_prefetch(&blocks[entries[(at + PREFETCH_ENTRIES) % BATCH_ENTRIES].slot]);
		uint32_t next = at + 1;
		if (entry.type <= CALL_REALLOC) {
			play_allocation(turn, entry, old_size, is_dry, breaks_down);
		} else if (entry.type < CALL_TYPES) {
			play_release(turn, entry, is_dry, breaks_down);
		} else if (entry.type == DIRECTIVE_OLD_SIZE) {
			old_size = entry.size;
		} else if (entry.type == DIRECTIVE_JUMP) {
			next = entry.slot;
		} else if (entry.type == DIRECTIVE_WAIT) {
			_Atomic uint32_t *gate = &mailbox->gates[entry.slot];
			if (!gate_is_open(gate) && !stopwatch_spin(&turn->watch, gate))
				off_the_clock(turn, gate_sleep, gate);
		}
		if (UNLIKELY(entry.gate) && gate_count_arrival(&mailbox->gates[entry.gate]))
			off_the_clock(turn, gate_wake, &mailbox->gates[entry.gate]);
		if (UNLIKELY(entry.type >= DIRECTIVE_NEW_THREAD))
			return at;
		at = next;
	}
}

bool calls_play(struct part *part)
{
	struct turn turn = { .totals = &part->totals,
			     .sampler = mailbox->job == JOB_BREAK_DOWN ? &part->sampler : NULL };
	uint32_t first = part->next, last;
	if (turn.sampler)
		sampler_begin(turn.sampler, part->totals.category_ns);
	start_clocks(&turn);
	if (mailbox->is_dry)
		last = play_entries(&turn, first, true, false);
	else if (turn.sampler)
		last = play_entries(&turn, first, false, true);
	else
		last = play_entries(&turn, first, false, false);
	stop_clocks(&turn);
	if (turn.sampler)
		sampler_end(turn.sampler);
	part->next = last + 1;
	return mailbox->entries[last].type == DIRECTIVE_NEW_THREAD;
}
