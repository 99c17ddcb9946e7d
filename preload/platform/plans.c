#include "preload/platform/plans.h"

#include "preload/platform/code_memory.h"
#include "preload/platform/system.h"

struct wire_plan_request plans_request;

static char *received;
static size_t received_bytes;

void *plans_make_room(size_t bytes)
{
	char *earlier = received;
	received = NULL;
	if (earlier)
		system_release(earlier, received_bytes);
	received_bytes = bytes;
	return received = bytes ? code_memory_map(bytes) : NULL;
}

const struct plan *plans_find(size_t position)
{
	for (size_t at = 0; received && at < received_bytes; at += ((const struct plan *)(received + at))->bytes)
		if (((const struct plan *)(received + at))->module == position)
			return (const struct plan *)(received + at);
	return NULL;
}

void plans_finish(bool keep)
{
	if (keep)
		received = NULL;
	plans_make_room(0);
	plans_request = (struct wire_plan_request){ { 0 } };
}
