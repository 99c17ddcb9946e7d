/* heaptrack's side of a run, which launch and attach share: it makes the sockets and FIFOs that processes join through,
 * starts the collector, and receives its messages. For heaptrack's only thread. */
#pragma once

#include "injector/command/summary.h"

struct session {
	const struct options *options;
	pid_t collector, exporter;  /* The second is 0 unless we have yet to wait for it. */
	int control_fd;             /* Readable when session_receive() has something to do. */
	char id[SESSION_MAX_BYTES]; /* What a process needs in order to join. */
	char *library_path;         /* Fit for LD_PRELOAD. */
	int collector_stderr_fd; /* A file in memory, so that the collector holds none of the program's descriptors. */
	int collector_status;    /* Its wait status, if the caller has reaped it. */
	int folder_fd;           /* Of the FIFOs, or -1. */
	bool created_output;
	int ending_signal; /* What interrupted session_configure(), or 0. */

	bool done, failed, is_searching, awaits_search;
	bool is_recorded;               /* The collector's latest answer. */
	struct control_totals progress; /* While attached. */
	pid_t progress_pid;
	struct summary summary;
};

/* Where the first process is, if not where heaptrack itself is. */
struct session_place {
	int network_namespace_fd; /* -1 for ours. */
	bool is_running;          /* Unless it is, the rest is not used. */
	int root_fd;
	uid_t owner;
};

/* Starts the collector, which waits for session_configure(). Call session_deinit() whether or not this works. */
bool session_init(struct session *session, const struct options *options, const struct session_place *place,
		  struct error *err);

/* Leaves a collector running if it still has processes to record. Removes an output file that stayed empty. */
void session_deinit(struct session *session);

/* For a session that no process has joined. It waits until the collector has let go of the output, and the session can
 * then be started again. */
void session_abandon(struct session *session);

/* Opens the output and waits for the collector. Processes can join from now on. With a pid of 0, the first to join has
 * the output. */
bool session_configure(struct session *session, pid_t pid, const char *program, struct error *err);

/* Waits for one message, and prints it if it is a warning or a failure. */
enum control_type session_receive(struct session *session);

/* These enclose the attach to a further process, and return whether it is being recorded. If the first says so, the
 * second is left out. */
bool session_expect(struct session *session, pid_t pid, const struct session_place *place);
bool session_tell_attach(struct session *session, pid_t pid, bool has_worked);

/* Adds a sentence to the notes of the reports. */
void session_add_note(struct session *session, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Until this is called, the run of a group goes on even if all its processes have ended. */
void session_tell_gathered(struct session *session);

/* These make the collector finish. It also does by itself after --duration, and when an attached process ends. */
void session_tell_exit(struct session *session, int wait_status);
void session_detach(struct session *session);

/* Starts new files now, as SIGUSR1 asks with --rotate. */
void session_rotate(const struct session *session);

/* Asks for a search for leaks in the first process. `awaits_search` is set until that is over. */
void session_ask_for_search(struct session *session);

/* Waits until the collector is done, prints the summary, and returns whether the recording worked. */
bool session_finish(struct session *session);
