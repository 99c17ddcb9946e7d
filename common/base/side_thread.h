/* A thread that works for one other thread, and is started when it is first needed. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* Ready when zeroed, as glibc's locks are. It must not move once it has started. */
struct side_thread {
	pthread_t thread;
	bool is_started;
	pthread_mutex_t lock;
	pthread_cond_t changed; /* Either of the two threads waits for the other. */
	bool is_stopping;       /* Under the lock. The work must then return. */
};

/* Does nothing if it has started. Fails if there can be no further thread. */
static inline bool side_thread_start(struct side_thread *side, void *(*work)(void *), void *argument)
{
	if (!side->is_started)
		side->is_started = pthread_create(&side->thread, NULL, work, argument) == 0;
	return side->is_started;
}

static inline void side_thread_stop(struct side_thread *side)
{
	if (!side->is_started)
		return;
	pthread_mutex_lock(&side->lock);
	side->is_stopping = true;
	pthread_cond_signal(&side->changed);
	pthread_mutex_unlock(&side->lock);
	pthread_join(side->thread, NULL);
}
