/* Shares a thread's time out among categories. Reading a clock costs more than most calls do, so the thread only says
 * what it is doing, and a timer's signal charges the time since the previous signal to that. */
#pragma once

#include <signal.h>
#include <time.h>

#include "analyze/replay/mailbox.h"

/* What the player does for itself is charged to no category. */
enum { SAMPLER_OWN_WORK = CATEGORIES };

/* One for each worker, ready when zeroed. Its rhythm carries over pauses and threads, so that short spells count too.
 */
struct sampler {
	volatile sig_atomic_t category;
	int64_t *category_ns;
	int64_t charged_until_ns, uncharged_ns;
	struct timespec until_sample;
	int timer;
};

/* Once, before any thread starts. */
void sampler_install(void);

/* For the calling thread. It begins paused, and must be paused when it ends. */
void sampler_begin(struct sampler *sampler, int64_t *category_ns);
void sampler_end(struct sampler *sampler);

void sampler_resume(struct sampler *sampler);
void sampler_pause(struct sampler *sampler);
