/* One file of a run while it is followed: a recording, or one part of one. It has a profile of its own, so that all
 * its memory goes when it does. */
#pragma once

#include <sys/stat.h>

#include "analyze/load/file_scan.h"
#include "analyze/load/loader.h"
#include "analyze/pprof/samples.h"

/* Turns names into labels. Each distinct label makes a series on the server, so there is a limit to them.
 * Ready when zeroed. */
struct labeller {
	bool by_pid;
	struct string_table processes, threads;
};

void labeller_deinit(struct labeller *labeller);

struct counted_allocations {
	int64_t calls, bytes;
};

struct followed_file {
	struct file_head head;
	struct profile profile;
	struct loader *loader; /* NULL once nothing more will be read. The profile stays. */
	int fd;
	struct stat status; /* At the latest reading. */
	uint64_t tail;      /* The bytes that it ended with then. */
	bool is_written;    /* Its writer's lock was held then. */
	bool is_superseded; /* A later part says what is live. */

	/* The allocations that have been handed on, for each row and thread. */
	ARRAY(struct counted_allocations) counted;
	struct pair_map counted_ids;
};

/* Takes over the descriptor, which is that of `path`. Nothing is read yet. */
struct followed_file *followed_file_create(const char *path, int fd, const struct file_head *head, struct error *err);
void followed_file_destroy(struct followed_file *file);

/* Reads what is new, and adds its allocations to the table. After a failure it can only be destroyed. */
bool followed_file_read(struct followed_file *file, struct labeller *labeller, struct samples *allocated,
			struct error *err);

/* The rest is for a file that has been read. */
void followed_file_add_live(const struct followed_file *file, struct labeller *labeller, struct samples *live);

static inline const struct input *followed_file_input(const struct followed_file *file)
{
	return &file->profile.inputs.items[0];
}

/* Whether its blocks are live now, as far as can be told. */
bool followed_file_is_current(const struct followed_file *file);

/* How long ago a file was last written to. */
uint64_t silence_ms(const struct stat *status);
