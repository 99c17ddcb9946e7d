/* Decides when a recording goes on in a new part, and begins that. Only for the drain job, and only with --rotate
 * unless a comment says otherwise. */
#pragma once

#include "collector/server/recording.h"

void rotation_begin_first_part(struct recording *recording);

/* False without --rotate. Once it is true, it stays so until the part has begun. */
bool rotation_is_due(const struct recording *recording);

/* Call it once the ledger has prepared the part, and the previous part's last chunk is submitted. */
void rotation_begin_part(struct recording *recording);

/* If the current part could not be written, begins one more, so that the end of the recording has a last chance. Does
 * nothing without --rotate. */
void rotation_recover_at_end(struct recording *recording);
