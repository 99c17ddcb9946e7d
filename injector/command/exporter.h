/* `heaptrack --push`: runs heaptrack-export beside the collector. The two share nothing but the files, so no server can
 * hold up the collector or the program. All of these do nothing without --push. */
#pragma once

#include "injector/command/options.h"

/* Has heaptrack-export check its options, and takes its credentials out of our environment, so that the program does
 * not inherit them. On failure the cause has been printed. */
bool exporter_prepare(struct options *options);

/* Returns its pid, or 0. It ends by itself soon after the collector. A failure is only a warning. */
pid_t exporter_start(const struct options *options, const char *output, uint64_t run_id, pid_t collector);

/* Gives it a few seconds for its last profile. */
void exporter_wait(pid_t exporter, pid_t collector);

/* For a run that never began. */
void exporter_cancel(pid_t exporter);
