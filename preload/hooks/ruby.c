/* The functions that heaptrack.rb calls. */
#include <string.h>

#include "preload/hooks/allocation.h"

/* Stops or resumes the recording of the calling thread's allocations. Returns the previous setting. */
EXPORTED_HOOK(HOOK_API, int, heaptrack_set_quiet, int quiet)
{
	struct thread *thread = recorder_thread();
	if (!thread)
		return false;
	bool was_quiet = thread->quiet;
	if (quiet)
		recorder_note_text(WIRE_TEXT_NOTE, "What the program allocated inside Heaptrack.quiet is not counted.");
	thread->quiet = quiet;
	recording_advance_epoch();
	return was_quiet;
}

/* Asks the collector a wire_question. Copies up to WIRE_MAX_TEXT_BYTES of its answer, and returns their number: 0 when
 * there is no more, or no recording. */
EXPORTED_HOOK(HOOK_API, size_t, heaptrack_ask, unsigned question, char *answer)
{
	enum { WORDS = 1 + WIRE_MAX_TEXT_BYTES / sizeof(uint64_t) };
	struct thread *thread = recorder_enter(CALL_FRAME);
	if (!thread)
		return 0;
	size_t length = 0;
	uint64_t *record = recorder_begin(thread, 1 + WORDS);
	if (record) {
		record[0] = wire_head(WIRE_QUESTION, WORDS, question);
		record[1] = 0;
		lane_commit(&thread->lane, record + 1 + WORDS);
		if (lane_wait_until_drained(&thread->lane))
			length = record[1];
		length = MIN(length, WIRE_MAX_TEXT_BYTES);
		memcpy(answer, record + 2, length);
	}
	recorder_leave(thread);
	return length;
}
