/* The functions that heaptrack.rb and heaptrack.py call, and the one call by which Ruby shows that it is about to move
 * objects. */
#include <signal.h>
#include <string.h>

#include "preload/hooks/allocation.h"
#include "preload/runtimes/ruby_compaction.h"

/* Stops or resumes the recording of the calling thread's allocations. Returns the previous setting. */
EXPORTED_HOOK(HOOK_API, int, heaptrack_set_quiet, int quiet)
{
	struct thread *thread = recorder_thread();
	if (!thread)
		return false;
	bool was_quiet = thread->quiet;
	if (quiet)
		recorder_note_text(WIRE_TEXT_NOTE,
				   "What the program allocated inside its `quiet` blocks is not counted.");
	thread->quiet = quiet;
	epoch_advance();
	return was_quiet;
}

/* Asks the collector a wire_question. Copies up to WIRE_MAX_TEXT_BYTES of its answer, and returns their number: 0 when
 * there is no more, or no recording. */
EXPORTED_HOOK(HOOK_API, size_t, heaptrack_ask, unsigned question, char *answer)
{
	enum { WORDS = 1 + WIRE_MAX_TEXT_BYTES / sizeof(uint64_t) };
	struct sender *sender = recorder_enter(CALL_FRAME);
	if (!sender)
		return 0;
	if (sender->lane.fifo)
		sender_send_text(
			sender, WIRE_TEXT_UNRECORDED,
			"the figures of heaptrack.rb and heaptrack.py are all 0: they need --transport=shared");
	size_t length = 0;
	uint64_t *record = sender->lane.fifo ? NULL : sender_begin(sender, 1 + WORDS);
	if (record) {
		record[0] = wire_head(WIRE_QUESTION, WORDS, question);
		record[1] = 0;
		lane_commit(&sender->lane, record + 1 + WORDS);
		if (sender_wait(sender))
			length = record[1];
		length = MIN(length, WIRE_MAX_TEXT_BYTES);
		memcpy(answer, record + 2, length);
	}
	sender_release(sender);
	return length;
}

HOOK(HOOK_ANY, int, sigaction, int number, const struct sigaction *action, struct sigaction *previous)
{
	if (number == SIGBUS && action)
		ruby_compaction_note_handler((uintptr_t)__builtin_return_address(0), previous != NULL);
	return REAL(sigaction)(number, action, previous);
}
