/* Where recordings go: NAME.zst for the first process, and NAME.children/PROGRAM.PID.zst for the others.
 *
 * A daemon can keep a run going after a later run has taken NAME. Its children then go to NAME.PID.children, with the
 * collector's pid, so that the two runs do not mix. Any thread may open a child's file; the rest is the main thread's.
 */
#pragma once

#include <pthread.h>
#include <sys/stat.h>

#include "common/base/error.h"
#include "common/protocol/control.h"

struct output_files {
	const struct control_settings *settings;
	pthread_mutex_t lock; /* Guards the rest. */
	struct stat first;    /* What the first process's file was like when we last touched it. */
	bool first_is_closed, name_is_lost;
};

void output_files_init(struct output_files *files, const struct control_settings *settings);

/* Empties the first process's file, and removes the children of the recording that it held. */
bool output_files_begin(struct output_files *files, int fd, struct error *err);

/* From now on, any change to the first process's file is taken for a later run's. */
void output_files_note_first_closed(struct output_files *files);

/* Makes a file with a name of its own, and returns its descriptor or -1. The caller frees `path`. */
int output_files_open_child(struct output_files *files, const char *program, pid_t pid, char **path, struct error *err);

/* Moves the first process's file among the children, and returns the descriptor of a new one or -1. */
int output_files_pass_on(struct output_files *files, const char *program, pid_t pid, char **moved_path,
			 struct error *err);
