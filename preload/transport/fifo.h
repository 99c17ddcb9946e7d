/* The library's end of the FIFO transport, which common/protocol/fifo.h describes.
 *
 * Any flow of control may send at any time. Each appends to the batch under a lock that it only tries for. If a flow
 * that was interrupted holds that lock, or there is no batch, it writes to the FIFO itself, after all that the batch
 * has so far. Either way a record is in its place before its hook returns, so the order is that of the events. */
#pragma once

#include "common/protocol/fifo.h"

/* In memory that a forked child sees zeroed, which reads as a closed recording. */
struct fifo {
	struct fifo_window window;
	bool has_batch;
	_Atomic uint32_t appender; /* The lock for appending: the holder's lane plus 1, or 0. */
	_Atomic int64_t sends_until_look;
	/* Under the descriptors' lock. */
	uint64_t sent_position;
	_Atomic bool may_have_gap; /* Were the packet that is being written to get no further. */
	uint32_t requests, answered;
	int32_t sends_between_looks;
	uint64_t look_ms;
	_Atomic uint8_t *filter; /* NULL unless the samples' counts are ours to lower. */
};

/* `fifo` is zeroed. Fills in the window's header. */
enum attach_result fifo_open(struct fifo *fifo, const char *session, enum fifo_reason reason);

void fifo_send(struct fifo *fifo, uint32_t lane, const uint64_t *words, size_t count);

/* Sends the batch and the header's counts, and perhaps waits until the collector has taken all. Returns whether the
 * recording is still open. */
bool fifo_flush(struct fifo *fifo, bool waits);
