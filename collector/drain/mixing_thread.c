#include "collector/drain/mixing_thread.h"

void mixing_thread_deinit(struct mixing_thread *thread)
{
	side_thread_stop(&thread->side);
	for (size_t i = 0; i < ARRAY_LENGTH(thread->mixes); i++)
		mix_deinit(&thread->mixes[i]);
}

static void *work(void *argument)
{
	struct mixing_thread *thread = argument;
	pthread_setname_np(pthread_self(), "heaptrack-mixer");
	pthread_mutex_lock(&thread->side.lock);
	while (!thread->side.is_stopping) {
		if (!thread->is_mixing || thread->made_count - thread->given_count == MIXES_AHEAD) {
			pthread_cond_wait(&thread->side.changed, &thread->side.lock);
			continue;
		}
		struct mix *mix = &thread->mixes[thread->made_count % ARRAY_LENGTH(thread->mixes)];
		pthread_mutex_unlock(&thread->side.lock);
		bool is_made = mixer_mix(thread->mixer, thread->queue, mix);
		pthread_mutex_lock(&thread->side.lock);
		thread->made_count += is_made;
		thread->is_mixing = is_made;
		pthread_cond_signal(&thread->side.changed);
	}
	pthread_mutex_unlock(&thread->side.lock);
	return NULL;
}

bool mixing_thread_begin(struct mixing_thread *thread, struct mixer *mixer, const lane_queue *queue)
{
	if (!side_thread_start(&thread->side, work, thread))
		return false;
	pthread_mutex_lock(&thread->side.lock);
	thread->mixer = mixer;
	thread->queue = queue;
	thread->is_mixing = true;
	pthread_cond_signal(&thread->side.changed);
	pthread_mutex_unlock(&thread->side.lock);
	return true;
}

const struct mix *mixing_thread_next(struct mixing_thread *thread)
{
	const struct mix *mix = NULL;
	pthread_mutex_lock(&thread->side.lock);
	while (thread->is_mixing && thread->given_count == thread->made_count)
		pthread_cond_wait(&thread->side.changed, &thread->side.lock);
	if (thread->given_count != thread->made_count)
		mix = &thread->mixes[thread->given_count++ % ARRAY_LENGTH(thread->mixes)];
	/* A thread that is far ahead is woken only for several mixes at once. */
	if (thread->is_mixing && thread->made_count - thread->given_count <= MIXES_AHEAD / 2)
		pthread_cond_signal(&thread->side.changed);
	pthread_mutex_unlock(&thread->side.lock);
	return mix;
}
