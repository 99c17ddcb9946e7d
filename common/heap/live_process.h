/* The address space of a process that is stopped. */
#pragma once

#include "common/heap/address_space.h"
#include "common/heap/graph.h"
#include "common/process/remote/stopped_process.h"

/* Fills an empty address space, whose memory is good while the process stays stopped. */
bool live_process_open(const struct stopped_process *process, struct address_space *space, struct error *err);

/* After the memory has been read: warns in the graph about the threads that were only watched. */
void live_process_note_watched(const struct stopped_process *process, struct graph *graph);
