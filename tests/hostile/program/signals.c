/* Behaviours with signals. A handler that may have interrupted malloc calls only mmap and munmap. */
#include "hostile.h"

#include <fcntl.h>
#include <fenv.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* glibc's headers lack these two. */
#define SIGNAL_STACK_AUTODISARM (1U << 31)
#ifdef sigev_notify_thread_id
#define THREAD_ID sigev_notify_thread_id
#else
#define THREAD_ID _sigev_un._tid
#endif

#define EVENT_SIGNAL SIGRTMIN

/* The signal's value points to one of these, which may be the start of something larger. */
struct event {
	void (*handle)(struct event *event);
	struct job job;
	timer_t timer;
	_Atomic unsigned ticks_left;
};

/* A handler may return on another thread. Compilers keep errno's address across calls, so within one function they
 * would set that of the thread on which it began. */
static OWN_FRAME void set_errno_of_this_thread(int value)
{
	errno = value;
}

static void handle_event(int number, siginfo_t *info, void *context)
{
	REQUIRE(number == EVENT_SIGNAL && context && (info->si_code == SI_QUEUE || info->si_code == SI_TIMER));
	int saved_errno = errno;
	struct event *event = info->si_value.sival_ptr;
	event->handle(event);
	set_errno_of_this_thread(saved_errno);
}

static void mask(int how, int number)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, number);
	REQUIRE(pthread_sigmask(how, &set, NULL) == 0);
}

void signals_init(void)
{
	struct sigaction action = { .sa_sigaction = handle_event, .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK };
	REQUIRE(sigaction(EVENT_SIGNAL, &action, NULL) == 0);
	mask(SIG_UNBLOCK, EVENT_SIGNAL);
	mask(SIG_BLOCK, SIGUSR1);
	/* Although it is ignored, it interrupts some thread's call if it comes while the child's parent blocks it. */
	mask(SIG_BLOCK, SIGCHLD);
}

/* The program always blocks SIGUSR1, and never SIGUSR2. */
void signals_check_mask(void)
{
	sigset_t set;
	REQUIRE(pthread_sigmask(SIG_BLOCK, NULL, &set) == 0);
	REQUIRE(sigismember(&set, SIGUSR1) && !sigismember(&set, SIGUSR2));
}

static void send_event(pthread_t thread, struct event *event)
{
	REQUIRE(pthread_sigqueue(thread, EVENT_SIGNAL, (union sigval){ .sival_ptr = event }) == 0);
}

static void proceed_in_handler(struct event *event)
{
	proceed(&event->job);
	event->ticks_left--;
}

/* The signal comes at a known place, so its handler may do anything. The route lies beyond the signal's frame. */
void in_handler(struct job *job)
{
	struct event event = { .handle = proceed_in_handler, .job = job_split(job), .ticks_left = 1 };
	send_event(pthread_self(), &event);
	REQUIRE(event.ticks_left == 0);
}

/* Each tick asks for the next, so that handlers cannot starve the thread on a slow machine. */
static void timer_arm(struct event *event)
{
	struct itimerspec soon = { .it_value.tv_nsec = 10000 + pick(&event->job, 60000) };
	REQUIRE(timer_settime(event->timer, 0, &soon, NULL) == 0);
}

static void timer_start(struct event *event, struct job *job, void (*handle)(struct event *))
{
	*event = (struct event){ .handle = handle, .job = job_split(job), .ticks_left = 1 + pick(job, 6) };
	struct sigevent how = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = EVENT_SIGNAL };
	how.sigev_value.sival_ptr = event;
	how.THREAD_ID = (pid_t)syscall(SYS_gettid);
	REQUIRE(timer_create(CLOCK_MONOTONIC, &how, &event->timer) == 0);
	timer_arm(event);
}

static void count_tick(struct event *event)
{
	if (--event->ticks_left)
		timer_arm(event);
}

/* A lost signal shows as a hang. */
static void work_until_last_tick(struct event *event, struct job *job)
{
	while (event->ticks_left)
		use_heap(job);
	REQUIRE(timer_delete(event->timer) == 0);
}

static void map_in_handler(struct event *event)
{
	route_plain(&event->job, use_mappings);
	count_tick(event);
}

void under_timer(struct job *job)
{
	struct event event;
	timer_start(&event, job, map_in_handler);
	job->is_interrupted = true;
	if (pick(job, 2))
		proceed(job);
	work_until_last_tick(&event, job);
}

/* The signal stack lies either in a mapping or above the interrupted frames, within the thread's own stack. */
static void with_signal_stack(struct job *job, unsigned flags)
{
	char above[ROOMY_STACK_BYTES / 4];
	char *mapped = pick(job, 2) ? stack_map(sizeof above) : NULL;
	stack_t stack = { .ss_sp = mapped ? mapped : above, .ss_flags = (int)flags, .ss_size = sizeof above }, after;
	REQUIRE(sigaltstack(&stack, NULL) == 0);
	(pick(job, 3) ? under_timer : in_handler)(job);
	REQUIRE(sigaltstack(&(stack_t){ .ss_flags = SS_DISABLE }, &after) == 0);
	REQUIRE(after.ss_sp == stack.ss_sp && after.ss_flags == stack.ss_flags);
	if (mapped)
		stack_unmap(mapped, sizeof above);
}

void on_signal_stack(struct job *job)
{
	with_signal_stack(job, 0);
}

void on_disarmed_stack(struct job *job)
{
	with_signal_stack(job, SIGNAL_STACK_AUTODISARM);
}

struct jump {
	struct event event;
	sigjmp_buf target;
};

static void jump_out(struct event *event)
{
	siglongjmp(((struct jump *)event)->target, 1);
}

static int cancel_state(void)
{
	int state;
	REQUIRE(pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state) == 0 &&
		pthread_setcancelstate(state, NULL) == 0);
	return state;
}

/* The handler abandons a call of mmap. That maps the same page each time, so nothing is left behind. */
void jump_from_timer(struct job *job)
{
	struct jump jump;
	int rounding = fegetround(), cancellation = cancel_state();
	char *page = stack_map(PAGE_BYTES);
	if (!sigsetjmp(jump.target, true)) {
		timer_start(&jump.event, job, jump_out);
		for (;;)
			REQUIRE(mmap(page, PAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
				page);
	}
	REQUIRE(timer_delete(jump.event.timer) == 0 && fesetround(rounding) == 0);
	REQUIRE(cancel_state() == cancellation);
	proceed(job);
	stack_unmap(page, PAGE_BYTES);
}

/* glibc has this since 2.34. */
pid_t _Fork(void) __attribute__((weak)); /* NOLINT(readability-redundant-declaration) */

struct split {
	struct event event;
	volatile pid_t child;
};

static void fork_in_handler(struct event *event)
{
	bool by_name = _Fork && pick(&event->job, 2);
	((struct split *)event)->child = by_name ? _Fork() : (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
	event->ticks_left = 0;
}

/* The child returns from the handler into the call that it interrupted. */
void fork_from_timer(struct job *job)
{
	struct split split;
	struct job uncounted = job_split(job);
	uncounted.window = 0;
	timer_start(&split.event, job, fork_in_handler);
	while (split.event.ticks_left)
		use_mappings(&uncounted);
	if (split.child == 0) {
		use_mappings(&uncounted);
		_exit(0);
	}
	REQUIRE(timer_delete(split.event.timer) == 0);
	wait_for_child(split.child);
}

struct departure {
	struct event event;
	struct command command;
};

static void leave_in_handler(struct event *event)
{
	if (pick(&event->job, 2))
		_exit(0);
	execv(program_path, ((struct departure *)event)->command.words);
	fail("exec works", __FILE__, __LINE__);
}

/* A child ends, or runs another program, in the middle of a call. */
void leave_from_timer(struct job *job)
{
	pid_t child = fork_safely(job);
	if (child == 0) {
		struct departure departure;
		job->behaviours_left = 0;
		command_init(&departure.command, job);
		job->window = 0;
		timer_start(&departure.event, job, leave_in_handler);
		for (;;)
			use_heap(job);
	}
	wait_for_child(child);
}

/* Two flows that a timer switches between. Both have the signal blocked whenever they switch. */
struct scheduler {
	struct event event;
	struct job guest_job;
	ucontext_t host, guest;
	volatile bool guest_runs, guest_must_end;
};

static void switch_flows(struct event *event)
{
	struct scheduler *scheduler = (struct scheduler *)event;
	bool to_guest = !scheduler->guest_runs;
	scheduler->guest_runs = to_guest;
	if (to_guest)
		timer_arm(event);
	else
		count_tick(event);
	ucontext_t *host = &scheduler->host, *guest = &scheduler->guest;
	REQUIRE(swapcontext(to_guest ? host : guest, to_guest ? guest : host) == 0);
}

static void run_guest(void *argument)
{
	struct scheduler *scheduler = argument;
	mask(SIG_UNBLOCK, EVENT_SIGNAL);
	while (!scheduler->guest_must_end)
		route_plain(&scheduler->guest_job, use_mappings);
}

static void *finish_guest(void *argument)
{
	struct scheduler *scheduler = argument;
	scheduler->guest_must_end = true;
	REQUIRE(swapcontext(&scheduler->host, &scheduler->guest) == 0);
	return NULL;
}

static void share_thread(struct job *job, bool guest_ends_elsewhere)
{
	struct scheduler scheduler = { .guest_job = job_split(job) };
	char *stack = stack_map(ROOMY_STACK_BYTES);
	context_init(&scheduler.guest, run_guest, &scheduler, stack, ROOMY_STACK_BYTES, &scheduler.host);
	sigaddset(&scheduler.guest.uc_sigmask, EVENT_SIGNAL);
	timer_start(&scheduler.event, job, switch_flows);
	work_until_last_tick(&scheduler.event, job);
	if (guest_ends_elsewhere) {
		pthread_t thread;
		REQUIRE(pthread_create(&thread, NULL, finish_guest, &scheduler) == 0);
		use_heap(job);
		thread_join(thread);
	} else {
		finish_guest(&scheduler);
	}
	stack_unmap(stack, ROOMY_STACK_BYTES);
}

void switch_from_timer(struct job *job)
{
	share_thread(job, false);
}

void move_after_timer(struct job *job)
{
	share_thread(job, true);
}

struct world {
	struct event event;
	sem_t has_stopped, may_go_on;
	_Atomic bool has_begun, must_end;
};

static void stand_still(struct event *event)
{
	struct world *world = (struct world *)event;
	REQUIRE(sem_post(&world->has_stopped) == 0 && sem_wait(&world->may_go_on) == 0);
}

static void *work_until_told(void *argument)
{
	struct world *world = argument;
	for (unsigned left = 100; left && !world->must_end; left--) {
		route_plain(&world->event.job, use_heap);
		world->has_begun = true;
	}
	while (!world->must_end)
		usleep(100);
	return NULL;
}

/* As a garbage collector does, one thread holds another in a signal handler, with whatever locks that one has. */
void stop_other_thread(struct job *job)
{
	struct world world = { .event = { .handle = stand_still, .job = job_split(job) } };
	pthread_t thread;
	REQUIRE(sem_init(&world.has_stopped, 0, 0) == 0 && sem_init(&world.may_go_on, 0, 0) == 0);
	REQUIRE(pthread_create(&thread, NULL, work_until_told, &world) == 0);
	while (!world.has_begun)
		usleep(20);
	send_event(thread, &world.event);
	REQUIRE(sem_wait(&world.has_stopped) == 0);
	use_mappings(job);
	nap(job);
	world.must_end = true;
	REQUIRE(sem_post(&world.may_go_on) == 0);
	thread_join(thread);
}

struct stream {
	struct numbered_event {
		struct event event;
		struct stream *stream;
	} events[8];
	_Atomic unsigned received;
	int pipe[2];
};

static void receive_in_order(struct event *event)
{
	struct numbered_event *numbered = (struct numbered_event *)event;
	struct stream *stream = numbered->stream;
	REQUIRE(numbered == &stream->events[stream->received++]);
	route_plain(&event->job, use_mappings);
}

static void *read_through_signals(void *argument)
{
	struct stream *stream = argument;
	char byte;
	REQUIRE(read(stream->pipe[0], &byte, 1) == 1);
	while (stream->received < LENGTH(stream->events))
		usleep(100);
	return NULL;
}

/* Queued signals reach a sleeping thread once each and in order, and its call goes on. */
void under_signal_stream(struct job *job)
{
	struct stream stream = { 0 };
	pthread_t thread;
	REQUIRE(pipe2(stream.pipe, O_CLOEXEC) == 0);
	REQUIRE(pthread_create(&thread, NULL, read_through_signals, &stream) == 0);
	for (size_t i = 0; i < LENGTH(stream.events); i++) {
		stream.events[i] =
			(struct numbered_event){ { .handle = receive_in_order, .job = job_split(job) }, &stream };
		send_event(thread, &stream.events[i].event);
		if (pick(job, 3) == 0)
			nap(job);
	}
	REQUIRE(write(stream.pipe[1], "", 1) == 1);
	thread_join(thread);
	REQUIRE(close(stream.pipe[0]) == 0 && close(stream.pipe[1]) == 0);
}
