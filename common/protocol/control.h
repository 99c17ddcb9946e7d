/* What the heaptrack command and its collector say to each other, over a socket that keeps packets whole. Each packet
 * is one struct, and both ends are of the same build, so there is no version. All functions are thread-safe. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

#include "common/protocol/wire.h"

#define COLLECTOR_FILE_NAME "heaptrack-collector"

/* The helper program behind `heaptrack --interpret`. Its arguments are these words, empty where not given. */
#define INTERPRET_FILE_NAME "heaptrack-interpret"
enum {
	INTERPRET_INPUT,
	INTERPRET_OUTPUT,
	INTERPRET_SYSROOT,
	INTERPRET_DEBUG_PATHS,
	INTERPRET_EXTRA_PATHS,
	INTERPRET_QUIET,
	INTERPRET_DEBUGINFOD_MS, /* The time limit for fetching debug files. */
	INTERPRET_CHILDREN, /* Without an output: a folder of more recordings. All are rewritten if files are fetched.
			     */
	INTERPRET_WORD_COUNT
};

/* The descriptors that the collector starts with. */
enum {
	CONTROL_FD = 3,
	CONTROL_ABSTRACT_LISTENER_FD,
	CONTROL_FILE_LISTENER_FD,
	CONTROL_GREETING_FD,
	CONTROL_FOLDER_FD,
	CONTROL_LIBRARY_FD, /* The folder of the preload library. */
	CONTROL_FD_END
};

/* The first packet to the collector. The output file's descriptor comes along. */
struct control_settings {
	char session_id[SESSION_MAX_BYTES];
	char output_path[PATH_MAX];   /* Absolute. */
	char children_path[PATH_MAX]; /* An absolute folder, or empty to discard the children's recordings. */
	char library_path[WIRE_PATH_BYTES];
	char sysroot[PATH_MAX], debug_paths[PATH_MAX], extra_paths[PATH_MAX];
	char graph_path[PATH_MAX]; /* Absolute, or empty. */
	char hooks[4096];          /* The value of --hook, or empty. */
	struct stat plain_program; /* A file in which heaptrack has found no allocator, or zeroes. */
	pid_t first_pid;           /* 0 for whichever process joins first. */
	bool output_is_stream;     /* It has no name of its own, so it can be neither moved nor replaced. */
	bool attached, raw, replayable;
	bool is_group;       /* heaptrack attaches to several processes, and the run ends with the last of them. */
	bool shows_progress; /* heaptrack has a status line. */
	bool in_place;       /* The program has replaced heaptrack, as with --exec. */
	uint32_t wire_flags;
	uint64_t sample_bytes, duration_ms;
	uint64_t rotate_ms;           /* Unless it is 0, `output_path` is a folder, and no descriptor comes along. */
	uint64_t keep_bytes, keep_ms; /* 0 for no limit. */
};

enum control_type {
	/* To the collector. */
	CONTROL_EXITED, /* heaptrack's child has ended, with `wait_status`, or with -1 if that is unknown. */
	CONTROL_DETACH,
	CONTROL_ROTATE,
	CONTROL_SEARCH, /* heaptrack holds back a signal that would end its child, until CONTROL_SEARCHED. */
	/* These two enclose an attach to `pid`, and each is answered with CONTROL_ANSWER. A listening socket in the
	 * process's network namespace may come with the first. The second is left out if the process is recorded. */
	CONTROL_EXPECT,
	CONTROL_TRIED,    /* With `is_recorded` if the attach has worked. */
	CONTROL_NOTE,     /* For the reports: which processes are left out. */
	CONTROL_GATHERED, /* The processes that the group had at the start have all been tried. */

	/* To heaptrack. */
	CONTROL_READY,     /* The first packet, unless the collector fails to start. */
	CONTROL_SEARCHING, /* The first process has called exit, and waits for the search for leaks. */
	CONTROL_SEARCHED,
	CONTROL_ANSWER,   /* With `is_recorded` if the process is part of this run. */
	CONTROL_PROGRESS, /* The totals of the first process, or of each in a group, a few times a second. */
	CONTROL_WARNING,
	CONTROL_FAILURE,
	CONTROL_RESULT, /* A finished recording; the text is its path. */
	CONTROL_STILL_RUNNING,
	CONTROL_DONE, /* The last packet. Its totals have what the children lost. */
};

struct control_totals {
	uint64_t elapsed_ms, allocations, temporary, live_bytes, peak_bytes;
	bool knows_lost;
	uint64_t lost_bytes, lost_blocks;
	bool may_be_suppressed; /* The program has suppressions of its own, which only a report applies. */
};

struct control_message {
	enum control_type type;
	int wait_status;
	pid_t pid;
	uint64_t recording_count; /* With CONTROL_DONE: only the largest results were sent. */
	uint64_t run_id;          /* With CONTROL_READY. */
	bool is_first;            /* The recording that has the output's own name. */
	bool is_recorded;
	bool ends_run; /* With CONTROL_EXITED: the other processes are detached from, before any report. */
	struct control_totals totals;
	char program[64];
	char text[PATH_MAX];
};

/* Removes a session's socket file, and its folder of FIFOs with all that is in it. */
void control_remove_files(const char *session, int folder_fd);

/* `fd` travels with the packet unless it is -1. */
bool control_send_packet(int socket_fd, const void *packet, size_t bytes, int fd);

void control_send(int socket_fd, const struct control_message *message);

/* Fails at the end of the stream, and on a packet of another size. `fd` may be NULL. */
bool control_receive_packet(int socket_fd, void *packet, size_t bytes, int *fd);
