/* Holds all threads of a process still with ptrace, and reads it. Nothing is run inside it. Every call must come
 * from the thread that stopped it; if that thread ends, the process runs on. */
#pragma once

#include "common/heap/graph.h"
#include "common/heap/image.h"
#include "common/process/threads.h"

/* A thread has not woken for as long as all of this stays the same. */
struct watched_sleep {
	struct thread_sleep at;
	uint64_t switches;
};

struct stopped_thread {
	pid_t tid;
	int signal; /* One that arrived meanwhile, to be passed on. */
	bool stopped;
	bool job_stopped; /* It was told to stop by someone else too. */
	/* A stop would cut its transfer short, so it is only watched: it is asleep, and may well stay so. */
	bool watched;
	struct watched_sleep sleep;
};

struct stopped_process {
	ARRAY(struct stopped_thread) threads;
};

/* Release it whether this succeeds or not. */
bool process_stop(struct stopped_process *process, pid_t pid, struct error *err);

/* Lets threads that may be inside malloc run a little, while the others wait, until they are elsewhere or time is up.
 */
bool process_step_out_of_libc(struct stopped_process *process, pid_t pid, struct error *err);

/* After the memory has been read: warns in the graph about the threads that were only watched. */
void process_note_watched(const struct stopped_process *process, struct graph *graph);

/* Lets the threads run on. It may be called again. */
void process_release(struct stopped_process *process);

/* Fills an empty image, whose memory is good while the process stays stopped. */
bool process_image(const struct stopped_process *process, struct image *image, struct error *err);
