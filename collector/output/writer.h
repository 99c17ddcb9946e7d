/* A thread that waits for a chunk's names and appends the chunk to the file, so that draining waits for neither. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <sys/types.h>

#include "collector/output/chunk.h"

struct writer {
	int fd;
	struct symbolizer *symbolizer;
	_Atomic int error; /* The errno of the first write that failed. Later chunks are dropped. */
	struct definition_names names;
	ZSTD_CCtx *compressor;
	off_t whole_bytes;

	pthread_t thread;
	bool has_thread;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct chunk *first, *last;
	size_t queued_bytes;
	bool closing;
};

/* Takes the descriptor. */
void writer_init(struct writer *writer, int fd, struct symbolizer *symbolizer);

/* Takes the chunk. Waits only when the queue has grown very long. */
void writer_submit(struct writer *writer, struct chunk *chunk);

/* Writes the last chunk, if any, after all others and closes the file. `error` stays readable. */
void writer_finish(struct writer *writer, struct chunk *last);
