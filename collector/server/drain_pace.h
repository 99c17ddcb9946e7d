/* When a recording's job looks at its process, notes the time, and writes a chunk. Only that job may call. Times are
 * since the recording's start. */
#pragma once

#include "collector/server/recording.h"

/* The usual time between two notes of the time and the resident size. */
enum { TICK_MS = 10 };

bool drain_pace_tick_is_due(const struct recording *recording, uint64_t now_ms);
bool drain_pace_flush_is_due(const struct recording *recording, uint64_t now_ms);
void drain_pace_note_flush(struct recording *recording, uint64_t now_ms);

/* These two set when the job is due. The first comes before its last look for work, and the second if it finds none. */
void drain_pace_plan_sleep(struct recording *recording);
void drain_pace_begin_sleep(struct recording *recording);
