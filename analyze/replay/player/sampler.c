/* Timers are used through system calls, because glibc's wrappers may allocate. */
#include "analyze/replay/player/sampler.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "analyze/replay/player/stopwatch.h"
#include "analyze/replay/player/system.h"
#include "common/base/macros.h"

/* A prime, to keep out of step with other timers. */
enum { INTERVAL_NS = 97003 };

static int64_t take_uncharged(struct sampler *sampler)
{
	int64_t now_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	int64_t uncharged_ns = sampler->uncharged_ns + now_ns - sampler->charged_until_ns;
	sampler->charged_until_ns = now_ns;
	sampler->uncharged_ns = 0;
	return uncharged_ns;
}

static void take_sample(UNUSED int number, siginfo_t *info, UNUSED void *context)
{
	if (info->si_code != SI_TIMER)
		return;
	struct sampler *sampler = info->si_value.sival_ptr;
	int64_t ns = take_uncharged(sampler);
	if (sampler->category != SAMPLER_OWN_WORK)
		sampler->category_ns[sampler->category] += ns;
}

void sampler_install(void)
{
	struct sigaction action = { .sa_sigaction = take_sample, .sa_flags = SA_SIGINFO | SA_RESTART };
	sigaddset(&action.sa_mask, SIGALRM);
	sigaction(SIGALRM, &action, NULL);
	sigprocmask(SIG_UNBLOCK, &action.sa_mask, NULL);
}

void sampler_begin(struct sampler *sampler, int64_t *category_ns)
{
	struct sigevent event = { .sigev_value.sival_ptr = sampler,
				  .sigev_signo = SIGALRM,
				  .sigev_notify = SIGEV_THREAD_ID,
				  ._sigev_un._tid = (pid_t)syscall(SYS_gettid) };
	sampler->category = SAMPLER_OWN_WORK;
	sampler->category_ns = category_ns;
	if (syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &sampler->timer) != 0)
		system_fail("the replay cannot make a timer for each thread (see ulimit -i)");
}

void sampler_end(struct sampler *sampler)
{
	syscall(SYS_timer_delete, sampler->timer);
}

void sampler_resume(struct sampler *sampler)
{
	struct itimerspec setting = { .it_interval.tv_nsec = INTERVAL_NS,
				      .it_value.tv_nsec = sampler->until_sample.tv_nsec ?: INTERVAL_NS };
	sampler->charged_until_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	syscall(SYS_timer_settime, sampler->timer, 0, &setting, NULL);
}

void sampler_pause(struct sampler *sampler)
{
	struct itimerspec stopped = { 0 }, left = { 0 };
	syscall(SYS_timer_settime, sampler->timer, 0, &stopped, &left);
	sampler->until_sample = left.it_value;
	sampler->uncharged_ns = take_uncharged(sampler);
}
