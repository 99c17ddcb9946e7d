/* The collector's main thread: one epoll loop that accepts processes, checks their password, notices their ends and
 * talks to the client, which is the heaptrack command. It leaves events and files to the two thread pools. */
#pragma once

#include "collector/server/recording.h"

/* Serves heaptrack and the processes that greet it, until the last has gone. Takes the output's descriptor. */
bool server_run(struct run *run, int output_fd, struct error *err);
