/* Splits a recording in memory into the lines of its definitions, and the frames that hold no names. */
#pragma once

#include "common/base/cursor.h"
#include "common/base/error.h"

struct chunk_visitor {
	/* Without its newline. */
	bool (*line)(void *context, struct cursor line, struct error *err);
	/* Index, replay and events frames as they are stored, a cut last one too. May be NULL. */
	bool (*stored)(void *context, struct cursor frame, struct error *err);
	void *context;
};

/* Refuses all but our own recordings. */
bool chunk_walk(struct cursor recording, const struct chunk_visitor *visitor, struct error *err);
