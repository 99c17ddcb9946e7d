/* Quick looks into a recording's file, which tell where it belongs before its figures are counted. A file that cannot
 * be read gives what there was up to the fault; loading it then says what is wrong. */
#pragma once

#include "common/format/command_line.h"
#include "common/format/record_reader.h"

struct file_head {
	struct run_place place;
	uint64_t pid, unix_ms; /* Both are 0 in KDE's files. */
	char program[PROGRAM_NAME_BYTES];
};

/* Fails for what is not a regular file with the start of a recording. */
bool file_read_head(const char *path, struct file_head *head);

/* Returns whether it wants more. */
typedef bool record_visitor(const struct record *record, void *context);

/* Visits the times, the marks and the other `#` records. */
void file_scan(const char *path, bool no_index, record_visitor *visit, void *context);

/* The file's last time. */
uint64_t file_duration_ms(const char *path, bool no_index);

/* For a part after the first: whether all the blocks that were carried into it are there. */
bool file_has_all_carried(const char *path, bool no_index);
