/* The processes of one run: which have joined, which has the output's name, which are still expected, and how they
 * ended. The client is the heaptrack command. After a launch it is the first process's parent, so only it knows that
 * process's exit status. For the main thread alone. */
#pragma once

#include "collector/server/drain_job.h"
#include "common/process/process_watch.h"

struct tree_process {
	struct recording *recording;
	struct process_watch watch; /* Its `fd` is -1 once its drain job has been told to finish. */
	char *moved_path;           /* Where its file went when the first process ran another program. */
};

struct process_tree {
	struct run *run;
	int poll_fd;                          /* The server's epoll, which also has each process's watch. */
	ARRAY(struct tree_process) processes; /* Those whose files are not finished. */
	ARRAY(struct recording *) collected;  /* Finished, and yet to be freed. */
	ARRAY(struct control_message) results;
	size_t result_count;
	struct control_totals lost_in_children;
	int output_fd; /* Until the first process joins. */
	pid_t first_pid;
	bool first_has_joined, first_has_ended, client_reports_exit, detached;
	uint64_t recording_count;
	bool is_gathering;     /* The client is still attaching to the processes that its group began with. */
	ARRAY(pid_t) expected; /* The processes that it is attaching to just now. */
	int64_t children_started, children_joined;
	uint64_t last_child_ms;
};

void process_tree_deinit(struct process_tree *tree);

/* Adds a descriptor to `poll_fd`, under its own number. */
bool process_tree_watch(const struct process_tree *tree, int fd);

/* A process that has given the password, and waits for its welcome on a socket or a FIFO. */
struct greeting {
	pid_t pid;
	int socket_fd;
	struct fifo_reader *fifo;
	struct wire_plan_request plans;
};

/* Both take the greeting. */
void process_tree_admit(struct process_tree *tree, struct greeting greeting);
void process_tree_refuse(const struct process_tree *tree, struct greeting greeting, enum attach_result result);

/* For a descriptor that has become readable. Returns false if it is no process's watch or FIFO. */
bool process_tree_handle(struct process_tree *tree, int fd);

/* The client is about to attach to a process, or has tried to. Both return whether that is being recorded. */
bool process_tree_expect(struct process_tree *tree, pid_t pid);
bool process_tree_note_attach(struct process_tree *tree, pid_t pid, bool has_worked);

/* Puts a note about the whole run into the file of a process that is still recorded. */
void process_tree_add_note(struct process_tree *tree, const char *text);

/* Whether the client is still waiting: for the first process to end, or for the last one of a group. */
bool process_tree_keeps_client(const struct process_tree *tree);

/* The client has reported the end of the program that it launched. */
void process_tree_note_exit_status(struct process_tree *tree, int wait_status);

/* Searches the program that the client launched for leaks, and then tells the client. */
void process_tree_search_first(struct process_tree *tree);

/* The client is gone, so from now on the first process's end is taken from its watch. */
void process_tree_lose_client(struct process_tree *tree);

/* Ends all recordings, and admits no more processes. */
void process_tree_detach(struct process_tree *tree);

/* Without pidfds an end is noticed late. This looks now, so that a report does not call a dead process running. */
void process_tree_look_for_ends(struct process_tree *tree);

/* Takes the results of the processes that have finished. */
void process_tree_collect(struct process_tree *tree);

/* Large tables take a while to free, so this comes after any report that heaptrack is waiting for. */
void process_tree_free_collected(struct process_tree *tree);

/* Whether a process has ended whose file is not yet finished. */
bool process_tree_is_finishing(const struct process_tree *tree);

/* For how much longer a child that has been started may yet join. */
uint64_t process_tree_child_wait_ms(const struct process_tree *tree);

/* Tells the client of the results so far, and of who is still recorded. */
void process_tree_report(struct process_tree *tree);
