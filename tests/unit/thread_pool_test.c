#include "common/base/thread_pool.h"

#include <setjmp.h>
#include <stdarg.h>
#include <unistd.h>

#include <cmocka.h>

#include "common/base/units.h"

enum { HOUR_MS = 3600 * 1000, MOST_JOBS = 300 };

/* A job that repeats its `result` until it is told to stop. */
struct counter {
	struct job job;
	_Atomic uint32_t asleep, steps;
	_Atomic bool must_stop, has_stopped;
	enum job_result result;
};

static struct thread_pool pool;
static struct counter counters[MOST_JOBS];

static enum job_result count(struct job *job)
{
	struct counter *counter = CONTAINER_OF(job, struct counter, job);
	counter->asleep = 1;
	job->due_ms = monotonic_ms() + HOUR_MS;
	counter->steps++;
	if (!counter->must_stop)
		return counter->result;
	counter->has_stopped = true;
	return JOB_DONE;
}

static enum job_result block(struct job *job)
{
	struct counter *counter = CONTAINER_OF(job, struct counter, job);
	if (!thread_pool_begin_blocking(&pool))
		return JOB_AGAIN;
	for (counter->steps++; !counter->must_stop;)
		usleep(1000);
	thread_pool_end_blocking(&pool);
	counter->has_stopped = true;
	return JOB_DONE;
}

#define WAIT_FOR(condition) \
	for (uint64_t until_ms = monotonic_ms() + 60000; !(condition); usleep(100)) \
	assert_true(monotonic_ms() < until_ms)

/* Beside `others` jobs that never rest, each of `sleepers` jobs must get a step whenever it is woken. */
static void check_sleepers_are_served(size_t others, enum job_result (*other_step)(struct job *), size_t sleepers)
{
	struct error err;
	assert_true(thread_pool_init(&pool, 2, &err));
	for (size_t i = 0; i < others + sleepers; i++) {
		counters[i] =
			(struct counter){ { i < others ? other_step : count, &counters[i].asleep, .is_busy = i % 2 },
					  .result = i < others ? JOB_AGAIN : JOB_SLEEP };
		thread_pool_add(&pool, &counters[i].job);
		WAIT_FOR(counters[i].steps > 0);
	}
	for (size_t i = others; i < others + sleepers; i++) {
		uint32_t steps = counters[i].steps;
		counters[i].must_stop = true;
		futex_clear_and_wake(&counters[i].asleep);
		WAIT_FOR(counters[i].has_stopped);
		assert_true(counters[i].steps - steps <= 2);
	}
	for (size_t i = 0; i < others; i++) {
		counters[i].must_stop = true;
		WAIT_FOR(counters[i].has_stopped);
	}
	thread_pool_deinit(&pool);
	assert_true(pool.threads.count <= 2 + (other_step == block ? others : 0));
}

static void test_few_sleepers(void **state)
{
	(void)state;
	check_sleepers_are_served(0, count, 20);
}

static void test_more_sleepers_than_the_kernel_can_watch(void **state)
{
	(void)state;
	check_sleepers_are_served(0, count, MOST_JOBS);
}

static void test_busy_jobs_starve_nobody(void **state)
{
	(void)state;
	check_sleepers_are_served(5, count, 20);
}

static void test_blocking_steps_are_replaced(void **state)
{
	(void)state;
	check_sleepers_are_served(4, block, 20);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_few_sleepers),
		cmocka_unit_test(test_more_sleepers_than_the_kernel_can_watch),
		cmocka_unit_test(test_busy_jobs_starve_nobody),
		cmocka_unit_test(test_blocking_steps_are_replaced),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
