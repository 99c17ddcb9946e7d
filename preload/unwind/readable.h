/* Remembers which pages of stacks the kernel has called readable, since asking it takes as long as many walks.
 *
 * The table is shared by all threads and needs no ordering: an entry is one word, and a lost entry is only asked for
 * again. The hooks remove what the program unmaps or protects through libc. They do not see raw system calls or libc's
 * own, so an answer from here is never enough by itself: stack_reader.h has the rules. */
#pragma once

#include <stdatomic.h>

#include "common/base/macros.h"
#include "preload/platform/platform.h"

enum { READABLE_GROUP_PAGES = 16, READABLE_GROUP_BYTES = 16 * MACHINE_MIN_PAGE_BYTES, READABLE_TABLE_BITS = 14 };

/* An entry has the number of a group of pages above a bit for each of them. */
extern _Atomic uint64_t readable_table[1 << READABLE_TABLE_BITS] __attribute__((visibility("hidden")));

/* Moves when the table loses a page. While it stays the same, earlier answers still hold. It moves before the change as
 * well as after it, since a signal handler may jump out in between. */
extern _Atomic uint32_t readable_losses __attribute__((visibility("hidden")));

ALWAYS_INLINE _Atomic uint64_t *readable_entry(uintptr_t group)
{
	return &readable_table[(uint32_t)group * 0x9e3779b9 >> (32 - READABLE_TABLE_BITS)];
}

/* The end of the pages that are known to be readable from this address on, as far as its group goes. */
ALWAYS_INLINE uintptr_t readable_known_end(uintptr_t address)
{
	uintptr_t page = address / MACHINE_MIN_PAGE_BYTES, group = page / READABLE_GROUP_PAGES;
	uint64_t entry = atomic_load_explicit(readable_entry(group), memory_order_relaxed);
	uint32_t pages = entry >> READABLE_GROUP_PAGES == group ? (uint16_t)entry : 0;
	return (page + __builtin_ctz(~(pages >> page % READABLE_GROUP_PAGES))) * MACHINE_MIN_PAGE_BYTES;
}

/* Whether all of a range is readable. Asks the kernel about the pages that are not known. */
bool readable_span(uintptr_t start, uintptr_t end);

/* A range that was readable while readable_losses had this value. Empty when zeroed. */
struct readable_range {
	uintptr_t start, end;
	uint32_t losses;
};

/* The same as readable_span(), for a caller that mostly asks about one stack, which may have hundreds of pages. */
ALWAYS_INLINE bool readable_span_again(struct readable_range *latest, uintptr_t start, uintptr_t end)
{
	uint32_t losses = readable_losses;
	if (LIKELY(losses == latest->losses && start >= latest->start && end <= latest->end))
		return true;
	if (!readable_span(start, end))
		return false;
	*latest = (struct readable_range){ start, end, losses };
	return true;
}

/* These go before and after a call that may make a range unreadable. In between, the range counts as unreadable
 * already. A signal handler could otherwise learn its pages just before the call, and trust them just after it. */
struct readable_loss *readable_begin_loss(uintptr_t start, size_t bytes);
void readable_end_loss(struct readable_loss *loss, uintptr_t start, size_t bytes);

#define LOSING(address, bytes, real_call) \
	({ \
		struct readable_loss *loss_ = readable_begin_loss((uintptr_t)(address), bytes); \
		__auto_type result_ = real_call; \
		readable_end_loss(loss_, (uintptr_t)(address), bytes); \
		result_; \
	})

/* Takes a range out of the table. A walk may learn it again at once. */
void readable_forget(uintptr_t start, size_t bytes);
