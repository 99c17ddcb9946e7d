/* Finds recordings' files, and gathers those that share a clock. The files of a rotated folder are known by their
 * names, and are not opened until their heads are asked for. */
#pragma once

#include "analyze/load/file_scan.h"

struct run_file {
	char *path;
	size_t order;             /* In which it was named or listed. */
	bool is_in_folder;        /* It was not named itself, so it may be empty or gone without that being an error. */
	bool follows_unread_part; /* The part before it is there, but was left off the list. */
	uint64_t run_id, recording, part;
	uint64_t unix_ms; /* Of its time 0. */
	bool was_opened;
	struct file_head *head; /* See run_file_head(). */
};

/* The files of one run, in order of run id, recording and part. The runs that one rotated folder holds follow each
 * other on the wall clock, and count as one. A file that names no run is a run of its own. */
struct run_files {
	struct run_file *items;
	size_t count;
};

/* Empty when zeroed. */
struct run_list {
	ARRAY(struct run_file) files;
	/* After run_list_group(). The runs borrow from `files`, and are in the order in which they were named. */
	ARRAY(struct run_files) runs;
	size_t repeated_count; /* Files that were left out, because another has the same stretch of the same process. */
};

void run_list_deinit(struct run_list *list);

void run_list_add_file(struct run_list *list, const char *path, bool is_in_folder);
bool run_list_add_folder(struct run_list *list, const char *folder, struct error *err);

/* Adds the .children folder of a file, if it has one. */
bool run_list_add_children(struct run_list *list, const char *path, struct error *err);

/* No file may be added afterwards. */
void run_list_group(struct run_list *list);

/* Whether a file that was found in a folder has been removed since. */
bool run_list_has_lost_a_file(const struct run_list *list);

/* NULL if it has none, or not yet. */
const struct file_head *run_file_head(struct run_file *file);

/* The index after the last part of the recording that has the file at `index`. */
size_t run_files_end_of_recording(const struct run_files *run, size_t index);

/* The files that started before this time of day, and are the last of their recordings, had ended by `unix_ms`. It is
 * for the run id of the file at `first`, which must be that id's first. */
uint64_t run_files_ended_before(const struct run_files *run, size_t first, uint64_t unix_ms);

/* Whether a recording's last part had surely ended by then, as far as its name and its modification time tell. */
bool run_file_had_ended(const struct run_file *last_part, uint64_t ended_before, uint64_t unix_ms);
