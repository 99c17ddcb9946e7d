/* The collector's end of the FIFO transport (common/protocol/fifo.h). It copies a process's records into lanes, as the
 * process itself does with shared memory, so all that follows is the same for both. One thread at a time uses a reader.
 */
#pragma once

#include <sys/types.h>

#include "collector/drain/shared_file.h"
#include "common/base/buffer.h"
#include "common/protocol/fifo.h"

struct fifo_reader {
	int folder_fd; /* Borrowed. */
	uint64_t id;
	enum fifo_reason reason;
	pid_t pid;
	int fds[FIFO_ROLE_COUNT], copy_fds[2];
	bool sees_window, counts_samples, has_grown, malformed;
	bool has_no_writer; /* The process has closed its end, or is gone. */

	struct buffer input;  /* What has been read, from the start of a packet. */
	struct buffer pieces; /* Those from `next_piece` on are not yet in their lanes. */
	size_t next_piece;
	uint64_t batch_position, request;
	uint32_t lane, reads;
};

/* Opens the FIFOs of a process that has greeted, and learns its pid. NULL with errno set if that fails. */
struct fifo_reader *fifo_reader_create(int folder_fd, const struct fifo_hello *hello);

/* Tells the process that the recording is over. */
void fifo_reader_close(struct fifo_reader *reader);

/* Also removes the FIFOs. Takes NULL too. */
void fifo_reader_destroy(struct fifo_reader *reader);

/* Unless the result is ATTACH_OK, `file` may be NULL. */
void fifo_reader_welcome(struct fifo_reader *reader, enum attach_result result, struct shared_file *file,
			 const struct buffer *plans);

/* Moves a bounded amount into the file's lanes. Returns whether there may be more already. */
bool fifo_reader_pump(struct fifo_reader *reader, struct shared_file *file);

/* Call when all that is in the lanes has been taken: answers a process that waits for that. */
void fifo_reader_answer(struct fifo_reader *reader);

/* Call now and then: tells the process which of its samples have been freed. */
void fifo_reader_return_samples(struct fifo_reader *reader, struct shared_file *file);
