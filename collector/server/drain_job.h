/* The life of a recording, as a job of the draining pool: it welcomes the process, takes its events in bounded steps,
 * cuts them into chunks, runs the search for leaks, and ends the file. No step waits for the process, for symbols or
 * for the disk. Events are reached only through merge.h, which is all that another transport has to provide.
 *
 * These functions are for the main thread. */
#pragma once

#include "collector/server/recording.h"

/* Takes a recording in which only the run, the pids, `is_first`, `is_attached`, `greeting_fd` and `output_fd` are set.
 * If this fails, the caller still owns it and its descriptors. */
bool drain_job_start(struct recording *recording, struct error *err);

/* Tells the job to finish. Only the first call counts. */
void drain_job_end(struct recording *recording, enum recording_end end, int wait_status);

/* Tells the job to search for leaks now, and to answer the client. */
void drain_job_ask_for_search(struct recording *recording);

/* Frees a recording that has finished. */
void drain_job_destroy(struct recording *recording);

/* Answers a process's greeting, on any thread. `shared_fd` is -1 for a refusal. */
void send_welcome(const struct control_settings *settings, int greeting_fd, enum attach_result result, int shared_fd,
		  const struct buffer *plans);
