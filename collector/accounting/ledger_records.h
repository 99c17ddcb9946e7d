/* What the files that take a ledger's records share. */
#pragma once

#include "collector/accounting/ledger.h"

/* The process can change its lanes at any time, so a word is checked and used from one reading. */
#define READ_WORD(pointer) __atomic_load_n(pointer, __ATOMIC_RELAXED)

/* Whether a head has this operation and this many more words. */
ALWAYS_INLINE bool head_is(uint64_t head, enum wire_op op, size_t more_words)
{
	return (uint16_t)head == wire_head(op, more_words, 0);
}

/* Moves the stream past one record, which is no ticket or wrap. The queue must have room for its events. */
bool ledger_take_record(struct ledger *ledger, struct record_stream *stream);
