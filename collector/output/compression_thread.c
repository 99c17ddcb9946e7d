#include "collector/output/compression_thread.h"

#include "common/base/processors.h"

/* A piece is slow if it shrinks to no less than one part in this many. */
enum { SLOW_RATIO = 50 };

void compression_thread_init(struct compression_thread *thread, struct buffer *frame)
{
	*thread = (struct compression_thread){ event_compressor_create(), .frame = frame };
}

void compression_thread_deinit(struct compression_thread *thread)
{
	side_thread_stop(&thread->side);
	event_compressor_destroy(thread->compressor);
}

static void compress(struct compression_thread *thread, size_t length, bool ends_frame)
{
	size_t before = thread->frame->length;
	event_compressor_take(thread->compressor, length, ends_frame, thread->frame);
	if (!ends_frame)
		thread->is_slow = (thread->frame->length - before) * SLOW_RATIO > length;
}

static void *work(void *argument)
{
	struct compression_thread *thread = argument;
	pthread_mutex_lock(&thread->side.lock);
	while (!thread->side.is_stopping) {
		if (thread->done_count == thread->given_count) {
			pthread_cond_wait(&thread->side.changed, &thread->side.lock);
			continue;
		}
		size_t length = thread->lengths[thread->done_count % EVENT_PIECES_AHEAD];
		pthread_mutex_unlock(&thread->side.lock);
		compress(thread, length, false);
		pthread_mutex_lock(&thread->side.lock);
		thread->done_count++;
		pthread_cond_signal(&thread->side.changed);
	}
	pthread_mutex_unlock(&thread->side.lock);
	return NULL;
}

static bool start(struct compression_thread *thread)
{
	return thread->side.is_started || (usable_processors() > 1 && side_thread_start(&thread->side, work, thread));
}

void compression_thread_take(struct compression_thread *thread, size_t length, bool ends_frame, bool is_behind)
{
	pthread_mutex_lock(&thread->side.lock);
	bool is_working = thread->done_count != thread->given_count;
	bool hands_over = !ends_frame && thread->is_slow && (is_behind || is_working) && start(thread);
	while (thread->given_count - thread->done_count > (hands_over ? EVENT_PIECES_AHEAD - 1 : 0))
		pthread_cond_wait(&thread->side.changed, &thread->side.lock);
	if (hands_over) {
		thread->lengths[thread->given_count++ % EVENT_PIECES_AHEAD] = length;
		pthread_cond_signal(&thread->side.changed);
	}
	pthread_mutex_unlock(&thread->side.lock);
	if (!hands_over)
		compress(thread, length, ends_frame);
}
