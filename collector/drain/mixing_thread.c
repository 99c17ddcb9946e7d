#include "collector/drain/mixing_thread.h"

void mixing_thread_deinit(struct mixing_thread *thread)
{
	if (thread->is_started) {
		pthread_mutex_lock(&thread->lock);
		thread->is_stopping = true;
		pthread_cond_signal(&thread->changed);
		pthread_mutex_unlock(&thread->lock);
		pthread_join(thread->thread, NULL);
	}
	for (size_t i = 0; i < ARRAY_LENGTH(thread->mixes); i++)
		mix_deinit(&thread->mixes[i]);
}

static void *work(void *argument)
{
	struct mixing_thread *thread = argument;
	pthread_setname_np(pthread_self(), "heaptrack-mixer");
	pthread_mutex_lock(&thread->lock);
	while (!thread->is_stopping) {
		if (!thread->is_mixing || thread->made_count - thread->given_count == MIXES_AHEAD) {
			pthread_cond_wait(&thread->changed, &thread->lock);
			continue;
		}
		struct mix *mix = &thread->mixes[thread->made_count % ARRAY_LENGTH(thread->mixes)];
		pthread_mutex_unlock(&thread->lock);
		bool is_made = mixer_mix(thread->mixer, thread->queue, mix);
		pthread_mutex_lock(&thread->lock);
		thread->made_count += is_made;
		thread->is_mixing = is_made;
		pthread_cond_signal(&thread->changed);
	}
	pthread_mutex_unlock(&thread->lock);
	return NULL;
}

bool mixing_thread_begin(struct mixing_thread *thread, struct mixer *mixer, const lane_queue *queue)
{
	if (!thread->is_started) {
		thread->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
		thread->changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
		if (pthread_create(&thread->thread, NULL, work, thread) != 0)
			return false;
		thread->is_started = true;
	}
	pthread_mutex_lock(&thread->lock);
	thread->mixer = mixer;
	thread->queue = queue;
	thread->is_mixing = true;
	pthread_cond_signal(&thread->changed);
	pthread_mutex_unlock(&thread->lock);
	return true;
}

const struct mix *mixing_thread_next(struct mixing_thread *thread)
{
	const struct mix *mix = NULL;
	pthread_mutex_lock(&thread->lock);
	while (thread->is_mixing && thread->given_count == thread->made_count)
		pthread_cond_wait(&thread->changed, &thread->lock);
	if (thread->given_count != thread->made_count)
		mix = &thread->mixes[thread->given_count++ % ARRAY_LENGTH(thread->mixes)];
	/* A thread that is far ahead is woken only for several mixes at once. */
	if (thread->is_mixing && thread->made_count - thread->given_count <= MIXES_AHEAD / 2)
		pthread_cond_signal(&thread->changed);
	pthread_mutex_unlock(&thread->lock);
	return mix;
}
