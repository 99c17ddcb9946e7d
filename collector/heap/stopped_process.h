/* Holds all threads of a process still with ptrace, and reads it. Nothing is run inside it. Every call must come
 * from the thread that stopped it; if that thread ends, the process runs on. */
#pragma once

#include "collector/heap/image.h"

struct stopped_thread {
	pid_t tid;
	int signal; /* One that arrived meanwhile, to be passed on. */
	bool stopped;
};

struct stopped_process {
	ARRAY(struct stopped_thread) threads;
};

/* Release it whether this succeeds or not. */
bool process_stop(struct stopped_process *process, pid_t pid, struct error *err);

/* Lets the threads run on. It may be called again. */
void process_release(struct stopped_process *process);

/* Fills an empty image, whose memory is good while the process stays stopped. */
bool process_image(const struct stopped_process *process, struct image *image, struct error *err);
