/* Behaviours that run on other stacks: threads and coroutines. */
#include "hostile.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

char *stack_map(size_t bytes)
{
	char *guard = mmap(NULL, PAGE_BYTES + bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	REQUIRE(guard != MAP_FAILED && mprotect(guard, PAGE_BYTES, PROT_NONE) == 0);
	return guard + PAGE_BYTES;
}

void stack_unmap(char *stack, size_t bytes)
{
	REQUIRE(munmap(stack - PAGE_BYTES, PAGE_BYTES + bytes) == 0);
}

static void *run_task(void *argument)
{
	struct task *task = argument;
	route_plain(&task->job, task->run);
	return NULL;
}

pthread_t thread_start(struct task *task, size_t stack_bytes)
{
	pthread_attr_t attributes;
	pthread_t thread;
	REQUIRE(pthread_attr_init(&attributes) == 0 && pthread_attr_setstacksize(&attributes, stack_bytes) == 0);
	REQUIRE(pthread_create(&thread, &attributes, run_task, task) == 0);
	pthread_attr_destroy(&attributes);
	return thread;
}

void thread_join(pthread_t thread)
{
	REQUIRE(pthread_join(thread, NULL) == 0);
}

static void enter_task(void *task)
{
	run_task(task);
}

/* The thread allocates once more in a destructor of thread-specific data, and its stack is unmapped after it. */
static void *run_and_leave_task(void *argument)
{
	static _Thread_local struct task last;
	struct task *task = argument;
	pthread_key_t *key = malloc(sizeof *key);
	last = (struct task){ job_split(&task->job), use_heap };
	REQUIRE(key && pthread_key_create(key, enter_task) == 0 && pthread_setspecific(*key, &last) == 0);
	REQUIRE(prctl(PR_SET_NAME, pick(&task->job, 2) ? "odd\n) name" : "") == 0);
	run_task(task);
	return key;
}

static void in_thread_on_own_stack(struct job *job)
{
	struct task task = { job_split(job), proceed };
	char *stack = stack_map(ROOMY_STACK_BYTES);
	pthread_attr_t attributes;
	pthread_t thread;
	void *key;
	REQUIRE(pthread_attr_init(&attributes) == 0 &&
		pthread_attr_setstack(&attributes, stack, ROOMY_STACK_BYTES) == 0);
	REQUIRE(pthread_create(&thread, &attributes, run_and_leave_task, &task) == 0);
	REQUIRE(pthread_join(thread, &key) == 0 && pthread_key_delete(*(pthread_key_t *)key) == 0);
	free(key);
	stack_unmap(stack, ROOMY_STACK_BYTES);
}

void in_threads(struct job *job)
{
	struct task tasks[6];
	pthread_t threads[LENGTH(tasks)];
	unsigned count = pick(job, LENGTH(tasks) + 1);
	for (unsigned i = 0; i < count; i++) {
		tasks[i] = (struct task){ job_split(job), i ? use_heap : proceed };
		threads[i] = thread_start(&tasks[i], ROOMY_STACK_BYTES);
	}
	if (count == 0)
		in_thread_on_own_stack(job);
	for (unsigned i = 0; i < count; i++)
		thread_join(threads[i]);
}

struct crowd {
	struct job job;
	pthread_barrier_t all_there;
	_Atomic uint64_t arrivals;
};

static void *join_crowd(void *argument)
{
	struct crowd *crowd = argument;
	struct job job = crowd->job;
	job.random_state ^= crowd->arrivals++ << 40;
	route_plain(&job, use_heap);
	pthread_barrier_wait(&crowd->all_there);
	route_plain(&job, use_mappings);
	return NULL;
}

/* Now and then, many threads are alive at once. */
void in_crowd(struct job *job)
{
	pthread_t threads[70];
	pthread_attr_t attributes;
	struct crowd crowd = { .job = job_split(job) };
	unsigned count = pick(job, 20) ? 2 : LENGTH(threads);
	REQUIRE(pthread_barrier_init(&crowd.all_there, NULL, count + 1) == 0 && pthread_attr_init(&attributes) == 0);
	REQUIRE(pthread_attr_setstacksize(&attributes, ROOMY_STACK_BYTES) == 0);
	for (unsigned i = 0; i < count; i++)
		REQUIRE(pthread_create(&threads[i], &attributes, join_crowd, &crowd) == 0);
	nap(job);
	pthread_barrier_wait(&crowd.all_there);
	for (unsigned i = 0; i < count; i++)
		thread_join(threads[i]);
}

static void *sleep_until_cancelled(void *task)
{
	pthread_cleanup_push(enter_task, task);
	for (;;)
		pause();
	pthread_cleanup_pop(0);
}

/* A sleeping thread is the kind that heaptrack borrows, and glibc makes its cancellation asynchronous. */
void cancel_sleeper(struct job *job)
{
	struct task task = { job_split(job), use_heap };
	pthread_t thread;
	void *result;
	REQUIRE(pthread_create(&thread, NULL, sleep_until_cancelled, &task) == 0);
	proceed(job);
	REQUIRE(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
}

static OWN_FRAME void recurse(struct job *job, unsigned depth)
{
	if (depth)
		recurse(job, depth - 1);
	else
		route_plain(job, proceed);
	NO_TAIL_CALL();
}

static void recurse_near_limit(struct job *job)
{
	recurse(job, 1200 + pick(job, 150));
}

/* Nothing that it calls is a cancellation point, so it must get to its end. */
static void *work_while_cancelled(void *argument)
{
	struct task *task = argument;
	REQUIRE(pthread_cancel(pthread_self()) == 0);
	route_plain(&task->job, use_heap);
	route_plain(&task->job, use_mappings);
	task->run = NULL;
	pthread_testcancel();
	return NULL;
}

void in_cancelled_thread(struct job *job)
{
	struct task task = { job_split(job), use_heap };
	pthread_t thread;
	void *result;
	REQUIRE(pthread_create(&thread, NULL, work_while_cancelled, &task) == 0);
	proceed(job);
	REQUIRE(pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED && !task.run);
}

void context_init(ucontext_t *context, void (*run)(void *), void *argument, char *stack, size_t bytes, ucontext_t *link)
{
	REQUIRE(getcontext(context) == 0);
	context->uc_stack = (stack_t){ .ss_sp = stack, .ss_size = bytes };
	context->uc_link = link;
	/* On 64-bit processors, glibc passes whole pointers. */
	makecontext(context, (void (*)(void))run, 1, argument);
}

void run_on(struct task *task, char *stack, size_t bytes)
{
	ucontext_t caller, coroutine;
	context_init(&coroutine, enter_task, task, stack, bytes, &caller);
	REQUIRE(swapcontext(&caller, &coroutine) == 0);
}

static void run_on_new_stack(struct job *job, work *run, size_t bytes)
{
	char *stack = stack_map(bytes);
	run_on(&(struct task){ job_split(job), run }, stack, bytes);
	stack_unmap(stack, bytes);
}

/* Some stacks are just within the number of frames that heaptrack keeps, and some are beyond it. */
void deep_down(struct job *job)
{
	job->behaviours_left = 0;
	run_on_new_stack(job, recurse_near_limit, ROOMY_STACK_BYTES);
}

static void work_and_nap(struct job *job)
{
	use_heap(job);
	nap(job);
	use_mappings(job);
}

void on_small_stack(struct job *job)
{
	struct task task = { job_split(job), work_and_nap };
	if (pick(job, 2))
		thread_join(thread_start(&task, PTHREAD_STACK_MIN));
	else
		run_on_new_stack(job, work_and_nap, 2 * PAGE_BYTES);
}

void in_coroutine(struct job *job)
{
	run_on_new_stack(job, proceed, ROOMY_STACK_BYTES);
	use_heap(job);
}

struct traveller {
	struct job job;
	ucontext_t own, host;
	bool finished;
};

static void *host_traveller(void *argument)
{
	struct traveller *traveller = argument;
	REQUIRE(swapcontext(&traveller->host, &traveller->own) == 0);
	return NULL;
}

static void travel(void *argument)
{
	struct traveller *traveller = argument;
	for (unsigned left = 3; left; left--) {
		route_plain(&traveller->job, left == 2 ? proceed : use_heap);
		REQUIRE(swapcontext(&traveller->own, &traveller->host) == 0);
	}
	traveller->finished = true;
}

void in_moved_coroutine(struct job *job)
{
	struct traveller traveller = { .job = job_split(job) };
	char *stack = stack_map(ROOMY_STACK_BYTES);
	context_init(&traveller.own, travel, &traveller, stack, ROOMY_STACK_BYTES, &traveller.host);
	while (!traveller.finished) {
		pthread_t thread;
		if (pick(job, 2)) {
			host_traveller(&traveller);
		} else {
			REQUIRE(pthread_create(&thread, NULL, host_traveller, &traveller) == 0);
			thread_join(thread);
		}
		use_heap(job);
	}
	stack_unmap(stack, ROOMY_STACK_BYTES);
}
