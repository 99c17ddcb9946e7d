/* The processes of one recording: who has joined, who owns the output's name, who is awaited, and how they ended. */
#pragma once

#include "collector/server/subject.h"

struct member {
	struct subject *subject;
	int pid_fd; /* -1 once the end has been passed on. */
	char *moved_path;
};

struct family {
	struct subject_context *context;
	int poll_fd;                  /* Each pidfd is added to it, under its own number. */
	ARRAY(struct member) members; /* Those whose files are not finished. */
	ARRAY(struct control_message) results;
	size_t result_count;
	struct control_totals lost_in_children;
	int output_fd; /* Until the first process joins. */
	pid_t first_pid;
	bool first_has_joined, first_has_ended, client_tells_end, detached;
	int64_t children_started, children_joined;
	uint64_t last_child_ms;
};

void family_deinit(struct family *family);

/* Takes the descriptor of a process that has given the password. */
void family_admit(struct family *family, pid_t pid, int greeting_fd);

/* For a descriptor that has become readable. Returns false if it is no member's pidfd. */
bool family_note_death(struct family *family, int pid_fd);

/* heaptrack's child has ended. */
void family_note_client_child_ended(struct family *family, int wait_status);

/* From now on the first process's end is taken from its pidfd. */
void family_lose_client(struct family *family);

void family_detach(struct family *family);

/* Takes the results of the members that have finished. */
void family_collect(struct family *family);

/* Whether a member has ended whose file is not yet finished. */
bool family_is_finishing(const struct family *family);

/* For how much longer a child that has been started may yet join. */
uint64_t family_awaits_child_ms(const struct family *family);

/* Tells heaptrack of the results so far, and of who is still recorded. */
void family_report(struct family *family);
