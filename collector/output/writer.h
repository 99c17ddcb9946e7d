/* Appends a recording's chunks to its file or its parts, in order, so that draining waits for neither symbols nor the
 * disk.
 *
 * One thread at a time submits chunks. The writing is a job of a thread pool, which sleeps while a chunk's names are
 * being looked up, so slow symbols hold back only the recordings that need them. `lock` guards the queue, and
 * the job is in the pool exactly while the queue is not empty. */
#pragma once

#include <sys/types.h>

#include "collector/output/chunk.h"
#include "collector/output/part_folder.h"
#include "common/base/thread_pool.h"

struct writer {
	struct job job;
	_Atomic uint32_t asleep;
	struct thread_pool *pool;
	void (*on_closed)(struct writer *writer);
	_Atomic int error; /* The errno of the first write that failed. Chunks are then dropped, up to the next part. */

	/* The job's own. */
	int fd;
	struct symbolizer *symbolizer;
	struct definition_names names;
	off_t whole_bytes;
	size_t named_frames; /* Of the first chunk in the queue. */
	uint64_t naps;
	struct part_folder *folder;         /* NULL for a single file. */
	struct part_name part;              /* The latest. */
	uint64_t part_start_ms, written_ms; /* Since the recording began. */
	uint64_t written_part;              /* The number of the latest that has a chunk. */

	pthread_mutex_t lock;
	struct chunk *first, *last;
	_Atomic size_t queued_bytes;
};

/* Takes the descriptor. With no pool, each chunk is written as it is submitted. */
void writer_init(struct writer *writer, int fd, struct symbolizer *symbolizer, struct thread_pool *pool);

/* The first chunk must start a part. */
void writer_init_for_parts(struct writer *writer, struct part_folder *folder, struct symbolizer *symbolizer,
			   struct thread_pool *pool);

/* Takes the chunk and those that it links to, and never waits. */
void writer_submit(struct writer *writer, struct chunk *chunk);

/* Whether so much is queued that the caller should stop making chunks for now. */
bool writer_is_full(const struct writer *writer);

/* Submits the last chunk. Once the file is closed, `on_closed` is called on the thread that closed it, which may be
 * before this returns. It may free the writer, and `error` is all that it can still read. */
void writer_finish(struct writer *writer, struct chunk *last, void (*on_closed)(struct writer *writer));
