/* One program in one process, from its greeting to its finished file. It is a job of the draining pool. */
#pragma once

#include "collector/drain/merge.h"
#include "collector/output/writer.h"
#include "collector/server/leak_search.h"
#include "collector/server/outputs.h"
#include "common/protocol/control.h"

enum subject_end { SUBJECT_RUNNING, SUBJECT_DIED, SUBJECT_REPLACED, SUBJECT_DETACHED };

enum { SUBJECT_STATUS_UNKNOWN = -1 };

/* What all subjects share. It outlives them. */
struct subject_context {
	struct control_settings settings;
	struct symbolizer *symbolizer; /* NULL when recording without symbols. */
	int finished_fd;               /* An eventfd that each subject adds to when it has finished. */
	struct thread_pool drain_pool, write_pool;
	struct outputs outputs;
};

struct subject {
	struct job job;
	struct subject_context *context;
	pid_t pid, proc_pid; /* /proc may number it differently. */
	char program[64];
	struct shared_file file;

	/* Any thread's. */
	_Atomic enum subject_end end;
	_Atomic int wait_status;
	_Atomic bool is_first, finished;
	_Atomic int32_t children_started;
	_Atomic uint64_t last_child_ms;

	/* The draining thread's, until it has finished. */
	int greeting_fd, output_fd, statm_fd;
	char *path; /* Set if the thread made a file of its own. */
	bool is_attached, has_writer, failed;
	uint64_t start_ms, tick_ms, flush_ms, news_ms;
	uint64_t resident_pages;
	int exit_status;
	char *exec_path;
	bool exec_is_explained; /* The user has been told why a program is not recorded. */
	struct control_totals totals;
	struct ledger ledger;
	struct merge merge;
	struct writer writer;
	struct leak_search leaks;
};

struct subject_origin {
	pid_t pid, proc_pid;
	int greeting_fd;
	int output_fd; /* With -1, a file is made among the children once there is something to write. */
	bool is_first, is_attached;
};

/* Takes the descriptors, unless it fails. */
struct subject *subject_start(struct subject_context *context, struct subject_origin origin, struct error *err);

/* The first call counts. */
void subject_end(struct subject *subject, enum subject_end end, int wait_status);

/* Once it has finished. */
void subject_destroy(struct subject *subject);

/* Answers a greeting. `shared_fd` is -1 for a refusal. */
void subject_send_welcome(const struct control_settings *settings, int greeting_fd, enum attach_result result,
			  int shared_fd);
