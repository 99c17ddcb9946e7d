/* When a recording's process is searched for lost blocks, and what the user is told if it is not. */
#pragma once

#include "collector/server/recording.h"

bool recording_search_is_wanted(const struct recording *recording);

/* Whether the process or heaptrack waits for one now. */
bool recording_search_is_awaited(const struct recording *recording);

bool recording_search_wants_graph(const struct recording *recording);

/* Returns false if the search must wait its turn. The process is drained meanwhile. */
bool recording_search_run(struct recording *recording);

/* At the recording's end, warns if there was no search, or only one that came too early. */
void recording_search_report_miss(struct recording *recording);

/* Saves the graph if one is wanted, and releases the search's results. */
void recording_search_finish(struct recording *recording);
