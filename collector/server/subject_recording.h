/* A subject's recording: its head, its chunks and its end. For the draining thread. */
#pragma once

#include "collector/server/subject.h"

/* The recording's clock. */
uint64_t subject_elapsed_ms(const struct subject *subject);

/* A child that only forks and runs another program gets no file. */
bool subject_deserves_file(const struct subject *subject);

void subject_add_head(struct subject *subject);
void subject_add_resident_size(struct subject *subject);

/* Ends a chunk and hands it to the writer. The first one opens the file. */
void subject_flush(struct subject *subject, uint64_t now_ms);

/* Reports the outcome, and submits the last chunk. `on_closed` is called even if there is no file. */
void subject_finish_file(struct subject *subject, void (*on_closed)(struct writer *writer));
