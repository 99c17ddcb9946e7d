/* Reads one file into a tally. Empty when zeroed. */
#pragma once

#include "analyze/load/chunk_counter.h"
#include "analyze/load/oldest_kde.h"
#include "common/base/progress.h"

struct file_counter {
	struct tally *tally;
	struct chunk_reader *reader;
	struct lines lines;
	struct definition_unpacker packed;
	struct chunk_counter chunks;
	bool is_oldest_kde;
	struct oldest_kde oldest_kde;
};

/* "-" is standard input. The offset is the file's time 0 on the tally's clock. */
bool file_counter_open(struct file_counter *file, struct tally *tally, const char *path, uint64_t offset_ms,
		       struct error *err);
void file_counter_deinit(struct file_counter *file);

/* Reads what is new since the last call. The progress may be NULL. */
bool file_counter_read(struct file_counter *file, struct progress *progress, struct error *err);

/* Whether what has been read stops inside a frame or a line. */
bool file_counter_is_cut(const struct file_counter *file);
