#include "common/base/thread_pool.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/base/macros.h"
#include "common/base/newer_linux.h"
#include "common/base/units.h"

enum {
	/* So that one step that hangs, as on a dead file system, does not stop all jobs. */
	FEWEST_THREADS = 2,
	MOST_BLOCKED_THREADS = 4,
	WAITV_MOST_WORDS = 128,
	WAITV_32_BITS = 2,
	/* Of more jobs than fit, the latest to fall asleep are the likeliest to be woken. The others are polled. */
	LATEST_JOBS = 16,
	CROWD_POLL_MS = 5,
};

struct waitv_word {
	uint64_t value, address;
	uint32_t flags, reserved;
};

static bool avoids_waitv;

void thread_pools_avoid_waitv(void)
{
	avoids_waitv = true;
}

void futex_clear_and_wake(_Atomic uint32_t *word)
{
	if (atomic_exchange(word, 0))
		syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}

static struct timespec timespec_of(uint64_t ms)
{
	return (struct timespec){ (time_t)(ms / 1000), (long)(ms % 1000 * 1000000) };
}

static void wait_on_word(_Atomic uint32_t *word, uint64_t until_ms)
{
	struct timespec until = timespec_of(until_ms);
	syscall(SYS_futex, word, FUTEX_WAIT_BITSET, 1, &until, NULL, FUTEX_BITSET_MATCH_ANY);
}

static void *work(void *argument);

static bool add_thread(struct thread_pool *pool)
{
	pthread_t thread;
	if ((errno = pthread_create(&thread, NULL, work, pool)) != 0)
		return false;
	*ARRAY_APPEND(&pool->threads) = thread;
	return true;
}

/* Finds a thread for the ready jobs, or else to watch the sleeping ones. If none is free, the next to end a step does.
 */
static void call_for_help(struct thread_pool *pool, bool may_grow)
{
	if (!pool->first_ready && (pool->has_watcher || !pool->sleeping.count))
		return;
	size_t working = pool->threads.count - pool->blocked_threads;
	if (pool->idle_threads > pool->calls) {
		pool->calls++;
		pthread_cond_signal(&pool->called);
	} else if (pool->has_watcher) {
		futex_clear_and_wake(&pool->watcher_asleep);
	} else if (working >= (may_grow ? pool->most_threads : FEWEST_THREADS) || !add_thread(pool)) {
		if (pool->first_ready && pool->kept)
			futex_clear_and_wake(pool->kept->asleep);
	}
}

static void make_ready(struct thread_pool *pool, struct job *job)
{
	job->next = NULL;
	*(pool->first_ready ? &pool->last_ready->next : &pool->first_ready) = job;
	pool->last_ready = job;
}

static void wake_due_jobs(struct thread_pool *pool)
{
	pool->checked_ms = monotonic_ms();
	size_t kept = 0;
	for (size_t i = 0; i < pool->sleeping.count; i++) {
		struct job *job = pool->sleeping.items[i];
		if (*job->asleep == 1 && job->due_ms > pool->checked_ms)
			pool->sleeping.items[kept++] = job;
		else
			make_ready(pool, job);
	}
	pool->sleeping.count = kept;
}

/* Where the kernel cannot wait on several futexes at once, they are looked at every millisecond. */
static void watch_sleeping_jobs(struct thread_pool *pool)
{
	struct waitv_word words[WAITV_MOST_WORDS] = { { 1, (uintptr_t)&pool->watcher_asleep, WAITV_32_BITS, 0 } };
	bool is_crowd = pool->sleeping.count >= WAITV_MOST_WORDS;
	size_t count = 1 + (is_crowd ? LATEST_JOBS : pool->sleeping.count);
	uint64_t until_ms = is_crowd ? pool->checked_ms + CROWD_POLL_MS : UINT64_MAX;
	for (size_t i = 1; i < count; i++) {
		const struct job *job = pool->sleeping.items[pool->sleeping.count - i];
		words[i] = (struct waitv_word){ 1, (uintptr_t)job->asleep, WAITV_32_BITS, 0 };
		until_ms = MIN(until_ms, job->due_ms);
	}
	pool->watcher_asleep = 1;
	pool->has_watcher = true;
	pthread_mutex_unlock(&pool->lock);
	struct timespec until = timespec_of(until_ms);
	if (avoids_waitv || (syscall(SYS_futex_waitv, words, count, 0, &until, CLOCK_MONOTONIC) < 0 &&
			     errno != EAGAIN && errno != ETIMEDOUT))
		wait_on_word(&pool->watcher_asleep, monotonic_ms() + 1);
	pthread_mutex_lock(&pool->lock);
	pool->has_watcher = false;
	wake_due_jobs(pool);
}

/* A job that stays on its thread wakes with no other thread's help, and finds its data in the cache. */
static void sleep_with_job(struct thread_pool *pool, struct job *job)
{
	job->next = pool->kept;
	pool->kept = job;
	pthread_mutex_unlock(&pool->lock);
	wait_on_word(job->asleep, job->due_ms);
	pthread_mutex_lock(&pool->lock);
	struct job **link = &pool->kept;
	while (*link != job)
		link = &(*link)->next;
	*link = job->next;
	make_ready(pool, job);
}

static void run_first_ready_job(struct thread_pool *pool)
{
	struct job *job = pool->first_ready;
	pool->first_ready = job->next;
	call_for_help(pool, job->is_busy);
	pthread_mutex_unlock(&pool->lock);
	enum job_result result = job->step(job);
	pthread_mutex_lock(&pool->lock);
	if (!pool->has_watcher && pool->sleeping.count && monotonic_ms() != pool->checked_ms)
		wake_due_jobs(pool);
	if (result == JOB_DONE)
		return;
	if (result == JOB_AGAIN) {
		make_ready(pool, job);
	} else if (!pool->first_ready && (!pool->sleeping.count || (pool->has_watcher && job->is_busy))) {
		sleep_with_job(pool, job);
	} else {
		*ARRAY_APPEND(&pool->sleeping) = job;
		if (pool->has_watcher)
			futex_clear_and_wake(&pool->watcher_asleep);
	}
}

static void wait_for_call(struct thread_pool *pool)
{
	pool->idle_threads++;
	while (!pool->calls && !pool->is_closing)
		pthread_cond_wait(&pool->called, &pool->lock);
	pool->calls -= pool->calls > 0;
	pool->idle_threads--;
}

static void *work(void *argument)
{
	struct thread_pool *pool = argument;
	pthread_mutex_lock(&pool->lock);
	while (!pool->is_closing) {
		if (pool->first_ready)
			run_first_ready_job(pool);
		else if (pool->sleeping.count && !pool->has_watcher)
			watch_sleeping_jobs(pool);
		else
			wait_for_call(pool);
	}
	pthread_mutex_unlock(&pool->lock);
	return NULL;
}

bool thread_pool_init(struct thread_pool *pool, size_t most_threads, struct error *err)
{
	*pool = (struct thread_pool){ PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
				      .most_threads = MAX(most_threads, FEWEST_THREADS) };
	return add_thread(pool) || fail_errno(err, "cannot start a thread (see ulimit -u)");
}

void thread_pool_deinit(struct thread_pool *pool)
{
	pthread_mutex_lock(&pool->lock);
	pool->is_closing = true;
	pthread_cond_broadcast(&pool->called);
	pthread_mutex_unlock(&pool->lock);
	for (size_t i = 0; i < pool->threads.count; i++)
		pthread_join(pool->threads.items[i], NULL);
	free(pool->threads.items);
	free(pool->sleeping.items);
}

void thread_pool_add(struct thread_pool *pool, struct job *job)
{
	pthread_mutex_lock(&pool->lock);
	make_ready(pool, job);
	call_for_help(pool, false);
	pthread_mutex_unlock(&pool->lock);
}

bool thread_pool_begin_blocking(struct thread_pool *pool)
{
	pthread_mutex_lock(&pool->lock);
	bool may_block = pool->blocked_threads < MOST_BLOCKED_THREADS;
	pool->blocked_threads += may_block;
	call_for_help(pool, false);
	pthread_mutex_unlock(&pool->lock);
	return may_block;
}

void thread_pool_end_blocking(struct thread_pool *pool)
{
	pthread_mutex_lock(&pool->lock);
	pool->blocked_threads--;
	pthread_mutex_unlock(&pool->lock);
}
