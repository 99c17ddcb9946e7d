/* Greets the collector and maps the file that it answers with. No descriptor stays open, so the program may close and
 * reuse them all, drop its privileges or change its root. */
#pragma once

#include <stdbool.h>

#include "common/protocol/wire.h"

struct connection {
	struct wire_header *header;
	char *extents[WIRE_MAX_LANES / WIRE_EXTENT_LANES];
};

/* The connection's filter, at an address that stays readable for good: frees read it unannounced. */
extern _Atomic uint8_t connection_filter[WIRE_FILTER_BYTES] __attribute__((visibility("hidden")));

enum attach_result connection_open(struct connection *connection, const char *session);

/* Empties the filter. Once this returns, every thread's earlier stores are visible. */
void connection_release_filter(void);

/* No thread may be using it. */
void connection_close(struct connection *connection);

/* In a forked child, which lacks the mappings: puts zeroes there, which read as a closed recording. */
void connection_replace_with_blank(struct connection *connection);

/* Maps the extents up to this one. Not thread-safe. */
bool connection_map_extent(struct connection *connection, uint32_t extent);

/* False once the collector has closed the recording, or has died. */
bool connection_is_open(const struct wire_header *header);
