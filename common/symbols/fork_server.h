/* Starts workers from a small process that was forked early: forking the collector itself later would copy its tables
 * and catch its threads holding locks. The server and its workers end when its socket is closed. */
#pragma once

#include "common/symbols/lookup.h"

struct fork_server {
	int socket; /* -1 if the server could not start. */
};

void fork_server_init(struct fork_server *server, const struct symbolizer_options *options);

/* Does not wait. */
void fork_server_deinit(struct fork_server *server);

/* Returns the stream to a new worker, or -1. If the worker cannot start, the stream just ends. */
int fork_server_spawn(struct fork_server *server, const struct module_source *source, bool with_dwarf);
