/* A launched program inherits heaptrack's own seccomp filters, as under systemd's SystemCallFilter=. The library cannot
 * read those, so they are tried before the program starts. */
#pragma once

#include "injector/command/options.h"

/* Fails, with the call's name, if they would kill the program, heaptrack or the collector for recording. Call
 * it after allocator_check(). If they kill only for changing code, the options are changed so that no child tries that.
 */
bool inherited_filter_check(struct options *options, struct error *err);
