/* The address space of a process that is stopped. */
#pragma once

#include "common/heap/graph.h"
#include "common/heap/image.h"
#include "common/process/remote/stopped_process.h"

/* Fills an empty image, whose memory is good while the process stays stopped. */
bool process_image(const struct stopped_process *process, struct image *image, struct error *err);

/* After the memory has been read: warns in the graph about the threads that were only watched. */
void process_note_watched(const struct stopped_process *process, struct graph *graph);
