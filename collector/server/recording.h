/* The recording of one program in one process: its state, its head, its chunks and its file.
 *
 * The main thread makes it and frees it. In between, the drain job (drain_job.h) owns it, and hands it to the writer
 * with the last chunk. The main thread touches only the constant and atomic members until it sees `finished`, which is
 * stored last. All atomics are sequentially consistent. */
#pragma once

#include "collector/drain/fifo_reader.h"
#include "collector/drain/merge.h"
#include "collector/output/writer.h"
#include "collector/server/flush_pace.h"
#include "collector/server/leak_search.h"
#include "collector/server/output_files.h"
#include "collector/server/resident_size.h"
#include "collector/server/run_clock.h"

/* What all the recordings of one heaptrack command share. It outlives them. */
struct run {
	struct control_settings settings;
	struct run_clock clock;
	uint64_t id;
	struct symbolizer *symbolizer;   /* NULL when recording without symbols. */
	int finished_fd;                 /* An eventfd that is added to when a recording has finished. */
	int poll_fd;                     /* The main thread's epoll. */
	_Atomic uint32_t draining_count; /* Of the recordings that have not yet finished. */
	struct thread_pool drain_pool, write_pool;
	struct output_files files;
	struct part_folder folder; /* In place of `files`, with --rotate. */
};

enum recording_end { RECORDING_RUNNING, RECORDING_DIED, RECORDING_REPLACED, RECORDING_DETACHED };

enum { STATUS_UNKNOWN = -1 };

/* With --rotate; see rotation.c. */
struct part_state {
	uint64_t rotation, unix_ms;         /* When the current part began. */
	struct part_start *unwritten_start; /* Of the first part, until it has a chunk. */
	uint32_t failed_tries;              /* To write a part, in a row. */
	bool is_bare; /* It has only what was carried, and a reader cannot yet tell where that ends. */
};

/* Among many processes; see drain_pace.c. */
struct close_watch {
	uint64_t until_ms; /* Since the start. */
	uint64_t bytes;    /* In use or mapped at the latest look. */
	bool wants_large;  /* What was last written to the header. */
};

struct recording {
	struct run *run;
	pid_t pid, proc_pid; /* /proc may number it differently. */
	char program[64];
	bool is_attached;
	_Atomic bool has_header;        /* Its job has filled the header in, so other threads may read that. */
	uint64_t number, parent_number; /* Within the run, from 1. */
	uint64_t start_ms;              /* On the run's clock. */
	struct shared_file file;

	struct fifo_reader *_Atomic fifo; /* NULL while the process writes to `file` itself. Set at most once. */
	_Atomic enum recording_end end;
	_Atomic int wait_status; /* Stored before `end`. */
	_Atomic uint64_t end_ms; /* On the run's clock. Stored before `end`. */
	_Atomic bool is_first;   /* Its file has the name that -o gave. */
	_Atomic bool finished;
	_Atomic int32_t children_started;
	char *_Atomic note; /* From the main thread, for the file. Whoever takes it out frees it. */

	struct job job;
	int greeting_fd;
	struct wire_plan_request plan_request;
	int output_fd; /* With -1, a file is made among the children once there is something to write. */
	char *path;    /* Of that file. */
	bool has_writer, failed, has_explained_fifo;
	bool exec_is_explained;                    /* The user has been told why that program is not recorded. */
	uint64_t fifo_open_ms;                     /* When the process last had its FIFO open. */
	uint64_t last_child_ms;                    /* On the monotonic clock. */
	uint64_t tick_ms, flush_ms, last_event_ms; /* Since the start. */
	uint64_t sleep_ms, bytes_since_sleep;      /* When its job last went to sleep, and what that has taken since. */
	pid_t parent_pid;
	int exit_status; /* What the program passed to exit. */
	bool has_called_exit, flushes_at_exit;
	bool has_chunk;  /* The first gets the head only when it is finished, by when the title may have changed. */
	char *exec_path; /* The program that it said it was about to run. */
	struct buffer command_line;
	uint64_t start_unix_ms;
	struct part_state part;
	uint64_t checked_growth_bytes;
	struct flush_pace pace;
	struct close_watch watch;
	struct control_totals totals;
	struct ledger ledger;
	struct merge merge;
	struct writer writer;
	struct resident_size resident;
	struct leak_search leaks;
};

/* It stands still once the process has ended, so that one that starts later never seems to overlap it. */
uint64_t recording_elapsed_ms(const struct recording *recording);

/* A child that only forks and runs another program gets no file. */
bool recording_needs_file(const struct recording *recording);

/* Says what is missing, both in the file and to the user. A failure also ends the recording. */
void recording_report(struct recording *recording, enum control_type type, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Appends the head of a file that starts at this time of the recording, which is `unix_ms` on the wall clock. */
void recording_write_head(const struct recording *recording, uint64_t ms, uint64_t unix_ms, struct buffer *lines);

/* Opens the file unless it is open. A failure has been reported. */
bool recording_open_file(struct recording *recording);

/* Adds the lifetimes of the blocks that were freed during this chunk. */
void recording_add_ages(struct recording *recording);

/* Ends the chunk and brings `totals` up to date. The caller gives the chunk to the writer. */
struct chunk *recording_finish_chunk(struct recording *recording, uint64_t now_ms);

/* For a forked child, before its first chunk is finished. */
void recording_take_title(struct recording *recording);
