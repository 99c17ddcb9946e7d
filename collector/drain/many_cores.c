#include "collector/drain/many_cores.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/processors.h"

enum {
	PROCESSORS_FOR_THREAD = 4,
	PROCESSORS_FOR_TIMES = 8,
	BYTES_FOR_THREAD = 192 << 10,
	/* A change of lane costs a thread a cache miss or two on the count, and reading the time costs it a tenth of
	 * that for each record. Times also lengthen the collector's work, so they wait until the count is a bottleneck.
	 */
	JUDGING_MS = 8,
	CHANGES_PER_MS_FOR_TIMES = 2000,
	MOST_WORDS_PER_CHANGE = 8,
};

/* The kernel keeps its own time by the cycle counters only while it finds that they agree on all processors. */
static bool cycle_counters_agree(void)
{
	char name[16] = "";
	AUTO_CLOSE int fd =
		open("/sys/devices/system/clocksource/clocksource0/current_clocksource", O_RDONLY | O_CLOEXEC);
	return fd >= 0 && read(fd, name, sizeof name - 1) > 0 && strcmp(name, "tsc\n") == 0;
}

void many_cores_init(struct many_cores *cores)
{
	bool is_forced = getenv(MANY_CORES_VARIABLE) != NULL;
	size_t count = is_forced ? SIZE_MAX : usable_processors();
	*cores = (struct many_cores){ count >= PROCESSORS_FOR_THREAD,
				      count >= PROCESSORS_FOR_TIMES && cycle_counters_agree(), .is_forced = is_forced };
}

bool many_cores_wants_thread(const struct many_cores *cores, size_t bytes)
{
	return cores->may_use_thread && (bytes >= BYTES_FOR_THREAD || cores->is_forced);
}

void many_cores_note_mix(struct many_cores *cores, size_t lane_changes, size_t words)
{
	cores->lane_changes += lane_changes;
	cores->words += words;
}

void many_cores_choose_tickets(struct many_cores *cores, struct wire_header *header, uint64_t now_ms)
{
	uint64_t ms = now_ms - cores->since_ms;
	if (!cores->may_time || ms < JUDGING_MS)
		return;
	bool wanted = cores->is_forced || (cores->lane_changes >= ms * CHANGES_PER_MS_FOR_TIMES &&
					   cores->words <= cores->lane_changes * MOST_WORDS_PER_CHANGE);
	/* The kernel may find later on that the counters have drifted apart. */
	if (wanted && !cycle_counters_agree())
		wanted = cores->may_time = false;
	if (wanted != header->wants_times)
		header->wants_times = wanted;
	cores->lane_changes = cores->words = 0;
	cores->since_ms = now_ms;
}
