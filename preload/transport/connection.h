/* A process's link to the collector, by either transport. With shared memory no descriptor stays open, so the program
 * may close and reuse them all, drop its privileges or change its root. Where that transport cannot be had, the FIFO is
 * tried. All but the filter is used under the process's lock. */
#pragma once

#include <stdbool.h>

#include "common/protocol/wire.h"
#include "preload/transport/lane.h"

struct connection {
	struct wire_header *header; /* With the FIFO, it is private. */
	struct fifo *fifo;          /* NULL in shared memory. */
	uint64_t roll_call_ms;
	char *extents[WIRE_MAX_LANES / WIRE_EXTENT_LANES];
};

/* The connection's filter, at an address that stays readable for good: frees read it unannounced. */
extern _Atomic uint8_t connection_filter[WIRE_FILTER_BYTES] __attribute__((visibility("hidden")));

enum attach_result connection_open(struct connection *connection, const char *session);

/* Goes on with the same recording over the FIFO, and unmaps the shared memory. No lane may be in use, and each must be
 * opened again. On failure nothing has changed. */
bool connection_move_to_fifo(struct connection *connection, const char *session);

/* Whether the collector is still there. Also lets it know the header's counts. */
bool connection_check(struct connection *connection);

/* Empties the filter. If that fails, frees only take a longer way. */
void connection_release_filter(void);

size_t connection_shared_bytes(const struct connection *connection);

/* No thread may be using it. */
void connection_close(struct connection *connection);

/* In a forked child, which lacks the mappings: puts zeroes there, which read as a closed recording. */
void connection_replace_with_blank(struct connection *connection);

/* Sets up a lane to go on from where its previous user stopped. Not thread-safe. */
bool connection_open_lane(struct connection *connection, uint32_t index, struct lane *lane);

/* Whether the collector has stood still since an earlier call, for as long as a process would wait for it. A parent
 * asks this so that not every child of its has to find out for itself. Not thread-safe. */
bool connection_is_frozen(struct connection *connection);
