/* Serves a profile over HTTP, as a Go program serves its heap. It never blocks, and no client can hold more than one of
 * a few connections for more than a few seconds. For one thread. */
#pragma once

#include <stdint.h>

#include "common/base/buffer.h"
#include "common/base/error.h"

/* Fills the empty buffer with the profile as it is now. */
typedef void listener_source(void *context, struct buffer *body);

struct listener;

/* Whether the address is [HOST:]PORT. */
bool listener_check_address(const char *address, struct error *err);

struct listener *listener_create(const char *address, listener_source *source, void *context, struct error *err);
void listener_destroy(struct listener *listener);

/* "127.0.0.1:6060" */
const char *listener_address(const struct listener *listener);

/* Call listener_run() when the descriptor is readable, and after no more than the time. */
int listener_fd(const struct listener *listener);
int listener_timeout_ms(struct listener *listener, int longest_ms);
void listener_run(struct listener *listener);
