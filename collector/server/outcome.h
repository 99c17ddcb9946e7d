/* Works out how a recording ended and what it lacks, and tells both the user and the file. For the drain job. */
#pragma once

#include "collector/server/recording.h"

/* Whether the process went on to run another program. */
bool outcome_is_exec(const struct recording *recording);

/* Reports calls that were missed, why the recording stopped early if it did, and a child's unrecorded exec. */
void outcome_report_gaps(struct recording *recording);

void outcome_add_ending(struct recording *recording);
