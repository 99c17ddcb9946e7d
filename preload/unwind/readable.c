#include "preload/unwind/readable.h"

#include "preload/platform/system.h"

_Atomic uint64_t readable_table[1 << READABLE_TABLE_BITS];
HOT_VARIABLE _Atomic uint32_t readable_losses;

/* The entries that have ever been used, so that forgetting a large range takes no look at the others. */
static _Atomic uint64_t used_entries[ARRAY_LENGTH(readable_table) / 64];
static _Atomic uint32_t used_count;

/* The calls that are under way. One may never be seen to end, after a jump out of a signal handler or in a forked
 * child. So it is dropped once it has slowed many walks, or when its place is needed. */
enum { MOST_LOSSES = 64, MOST_REFUSALS = 1 << 16 };

static struct readable_loss {
	_Atomic uintptr_t start;
	_Atomic size_t bytes; /* 0 while the place is free. */
	_Atomic uint32_t refusals;
} losses[MOST_LOSSES];

static bool is_being_lost(uintptr_t address)
{
	for (struct readable_loss *loss = losses; loss < losses + MOST_LOSSES; loss++) {
		if (address - loss->start >= loss->bytes)
			continue;
		if (++loss->refusals >= MOST_REFUSALS)
			loss->bytes = 0;
		return true;
	}
	return false;
}

static void remember(uintptr_t address)
{
	uintptr_t page = address / MACHINE_MIN_PAGE_BYTES, group = page / READABLE_GROUP_PAGES;
	_Atomic uint64_t *entry = readable_entry(group);
	uint64_t old = *entry, others = old >> READABLE_GROUP_PAGES == group ? old : group << READABLE_GROUP_PAGES;
	bool evicts = (uint16_t)old && old != others;
	if (evicts)
		readable_losses++;
	if (!old) {
		size_t index = entry - readable_table;
		used_entries[index / 64] |= UINT64_C(1) << index % 64;
		used_count++;
	}
	/* A plain store could bring back a page that another thread has just removed. */
	if (!atomic_compare_exchange_strong(entry, &old, others | 1U << page % READABLE_GROUP_PAGES) || evicts)
		readable_losses++;
}

bool readable_span(uintptr_t start, uintptr_t end)
{
	while (start < end) {
		uintptr_t known_end = readable_known_end(start);
		if (known_end <= start) {
			if (is_being_lost(start) || system_probe(start) != SYSTEM_READABLE)
				return false;
			remember(start);
			known_end += MACHINE_MIN_PAGE_BYTES;
		}
		start = known_end;
	}
	return true;
}

/* The kernel works on whole pages. */
static size_t in_whole_pages(size_t bytes)
{
	return MAX(bytes, ALIGN_UP(bytes, machine_page_bytes()));
}

/* `count` groups from the one with `start` on cover the range. */
ALWAYS_INLINE void forget_in_entry(_Atomic uint64_t *entry, uintptr_t start, size_t bytes, size_t count)
{
	uintptr_t group = atomic_load_explicit(entry, memory_order_relaxed) >> READABLE_GROUP_PAGES;
	if (group - start / READABLE_GROUP_BYTES >= count)
		return;
	uint64_t gone = 0;
	for (uintptr_t page = 0; page < READABLE_GROUP_PAGES; page++)
		gone |= (uint64_t)(group * READABLE_GROUP_BYTES + page * MACHINE_MIN_PAGE_BYTES - start < bytes)
			<< page;
	if (*entry & gone) {
		readable_losses++;
		atomic_fetch_and(entry, ~gone);
		readable_losses++;
	}
}

static bool was_used(const _Atomic uint64_t *entry)
{
	size_t index = entry - readable_table;
	return used_entries[index / 64] >> index % 64 & 1;
}

void readable_forget(uintptr_t start, size_t bytes)
{
	start = machine_untagged(start);
	bytes = in_whole_pages(bytes);
	size_t count = bytes ? bytes / READABLE_GROUP_BYTES + 2 : 0;
	if (count <= ARRAY_LENGTH(used_entries) + used_count) {
		for (size_t i = 0; i < count; i++) {
			_Atomic uint64_t *entry = readable_entry(start / READABLE_GROUP_BYTES + i);
			/* In a new process, a look at the others would be a page fault. */
			if (was_used(entry))
				forget_in_entry(entry, start, bytes, count);
		}
		return;
	}
	for (size_t word = 0; word < ARRAY_LENGTH(used_entries); word++)
		for (uint64_t bits = used_entries[word]; bits; bits &= bits - 1)
			forget_in_entry(&readable_table[word * 64 + __builtin_ctzll(bits)], start, bytes, count);
}

static struct readable_loss *claim_loss(size_t bytes)
{
	static _Atomic uint32_t evictions;
	for (struct readable_loss *loss = losses; loss < losses + MOST_LOSSES; loss++)
		if (!loss->bytes && atomic_compare_exchange_strong(&loss->bytes, &(size_t){ 0 }, bytes))
			return loss;
	struct readable_loss *loss = &losses[evictions++ % MOST_LOSSES];
	loss->bytes = bytes;
	return loss;
}

struct readable_loss *readable_begin_loss(uintptr_t start, size_t bytes)
{
	if (!bytes)
		return NULL;
	struct readable_loss *loss = claim_loss(in_whole_pages(bytes));
	atomic_store_explicit(&loss->refusals, 0, memory_order_relaxed);
	loss->start = machine_untagged(start);
	readable_forget(start, bytes);
	return loss;
}

void readable_end_loss(struct readable_loss *loss, uintptr_t start, size_t bytes)
{
	if (!loss)
		return;
	/* Another thread may have asked the kernel before the loss began, and noted the answer since. */
	readable_forget(start, bytes);
	atomic_store_explicit(&loss->bytes, 0, memory_order_release);
}
