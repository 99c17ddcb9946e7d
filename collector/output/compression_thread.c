#include "collector/output/compression_thread.h"

#include "common/base/processors.h"

/* A piece is slow if it shrinks to no less than one part in this many. */
enum { SLOW_RATIO = 50 };

void compression_thread_init(struct compression_thread *thread, struct buffer *frame)
{
	*thread = (struct compression_thread){ event_compressor_create(), frame, .lock = PTHREAD_MUTEX_INITIALIZER,
					       .changed = PTHREAD_COND_INITIALIZER };
}

void compression_thread_deinit(struct compression_thread *thread)
{
	if (thread->is_started) {
		pthread_mutex_lock(&thread->lock);
		thread->is_stopping = true;
		pthread_cond_signal(&thread->changed);
		pthread_mutex_unlock(&thread->lock);
		pthread_join(thread->thread, NULL);
	}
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
	pthread_mutex_lock(&thread->lock);
	while (!thread->is_stopping) {
		if (thread->done_count == thread->given_count) {
			pthread_cond_wait(&thread->changed, &thread->lock);
			continue;
		}
		size_t length = thread->lengths[thread->done_count % EVENT_PIECES_AHEAD];
		pthread_mutex_unlock(&thread->lock);
		compress(thread, length, false);
		pthread_mutex_lock(&thread->lock);
		thread->done_count++;
		pthread_cond_signal(&thread->changed);
	}
	pthread_mutex_unlock(&thread->lock);
	return NULL;
}

static bool start(struct compression_thread *thread)
{
	if (!thread->is_started && usable_processors() > 1)
		thread->is_started = pthread_create(&thread->thread, NULL, work, thread) == 0;
	return thread->is_started;
}

void compression_thread_take(struct compression_thread *thread, size_t length, bool ends_frame, bool is_behind)
{
	pthread_mutex_lock(&thread->lock);
	bool is_working = thread->done_count != thread->given_count;
	bool hands_over = !ends_frame && thread->is_slow && (is_behind || is_working) && start(thread);
	while (thread->given_count - thread->done_count > (hands_over ? EVENT_PIECES_AHEAD - 1 : 0))
		pthread_cond_wait(&thread->changed, &thread->lock);
	if (hands_over) {
		thread->lengths[thread->given_count++ % EVENT_PIECES_AHEAD] = length;
		pthread_cond_signal(&thread->changed);
	}
	pthread_mutex_unlock(&thread->lock);
	if (!hands_over)
		compress(thread, length, ends_frame);
}
