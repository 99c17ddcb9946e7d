/* Writes the stream of calls that heaptrack-replay plays. It reads the records after the ledger and keeps a table of
 * its own, so that other recordings pay nothing for it. */
#pragma once

#include <stdint.h>

#include "common/base/buffer.h"

struct replay_log;

struct replay_log *replay_log_create(void);
void replay_log_destroy(struct replay_log *log);

/* Takes the records of one lane that the ledger has just taken. */
void replay_log_take(struct replay_log *log, uint32_t lane, const uint64_t *pos, const uint64_t *end);

/* Appends the calls since the last time, as one skippable frame. */
void replay_log_finish_frame(struct replay_log *log, struct buffer *out);
