#include "preload/unwind/readable.h"

#include "preload/platform/system.h"

_Atomic uint64_t readable_table[1 << READABLE_TABLE_BITS];
HOT_VARIABLE _Atomic uint32_t readable_losses;

static void remember(uintptr_t address)
{
	uintptr_t page = address / MACHINE_MIN_PAGE_BYTES, group = page / READABLE_GROUP_PAGES;
	_Atomic uint64_t *entry = readable_entry(group);
	uint64_t old = *entry, others = old >> READABLE_GROUP_PAGES == group ? old : group << READABLE_GROUP_PAGES;
	/* A plain store could bring back a page that another thread has just removed. */
	if (!atomic_compare_exchange_strong(entry, &old, others | 1U << page % READABLE_GROUP_PAGES) ||
	    ((uint16_t)old && old != others))
		readable_losses++;
}

bool readable_span(uintptr_t start, uintptr_t end)
{
	while (start < end) {
		uintptr_t known_end = readable_known_end(start);
		if (known_end <= start) {
			if (system_probe(start) != SYSTEM_READABLE)
				return false;
			remember(start);
			known_end += MACHINE_MIN_PAGE_BYTES;
		}
		start = known_end;
	}
	return true;
}

void readable_forget(uintptr_t start, size_t bytes)
{
	/* The kernel works on whole pages. */
	start = machine_untagged(start);
	bytes = MAX(bytes, ALIGN_UP(bytes, machine_page_bytes()));
	uintptr_t first = start / READABLE_GROUP_BYTES, count = bytes ? bytes / READABLE_GROUP_BYTES + 2 : 0;
	bool is_vast = count > ARRAY_LENGTH(readable_table);
	for (size_t i = 0; i < MIN(count, ARRAY_LENGTH(readable_table)); i++) {
		_Atomic uint64_t *entry = is_vast ? &readable_table[i] : readable_entry(first + i);
		uintptr_t group = atomic_load_explicit(entry, memory_order_relaxed) >> READABLE_GROUP_PAGES;
		if (group - first >= count)
			continue;
		uint64_t gone = 0;
		for (uintptr_t page = 0; page < READABLE_GROUP_PAGES; page++)
			gone |= (uint64_t)(group * READABLE_GROUP_BYTES + page * MACHINE_MIN_PAGE_BYTES - start < bytes)
				<< page;
		if (*entry & gone) {
			atomic_fetch_and(entry, ~gone);
			readable_losses++;
		}
	}
}
