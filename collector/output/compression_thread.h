/* Compresses pieces of events on a thread of its own, while the draining thread writes the next ones.
 *
 * That pays only while the collector is behind and the text is slow to compress, so the thread is started when it is
 * first needed. Its lock guards the counts. The compressor and the frame belong to the thread while any piece is
 * waiting, and to the caller otherwise. */
#pragma once

#include <stdatomic.h>

#include "common/base/side_thread.h"
#include "common/format/event_compressor.h"

struct compression_thread {
	struct event_compressor *compressor;
	struct buffer *frame;
	_Atomic bool is_slow; /* The latest piece took many bytes, and so much time. */

	struct side_thread side;
	size_t lengths[EVENT_PIECES_AHEAD], given_count, done_count;
};

/* The struct must not move afterwards. */
void compression_thread_init(struct compression_thread *thread, struct buffer *frame);
void compression_thread_deinit(struct compression_thread *thread);

/* Adds the next piece to the frame: later, if `is_behind` and that pays, and otherwise now, after all earlier pieces.
 */
void compression_thread_take(struct compression_thread *thread, size_t length, bool ends_frame, bool is_behind);
