/* The life of a recording in this process: its start at launch, fork or attach, its end, and keeping each thread and
 * sender in step with it. One lock guards all of that. Signals are blocked while it is held, and a forked child finds
 * it free, because its page is wiped. */
#pragma once

#include "preload/record/scripts.h"
#include "preload/record/thread.h"
#include "preload/transport/connection.h"

struct recording {
	_Atomic bool paused;
	struct scripts scripts;
	struct recording *next_retired;
	struct connection connection;
	struct walk_tables tables;
};

/* Whether the current recording samples. It changes before the epoch does. */
extern _Atomic bool recording_samples __attribute__((visibility("hidden")));

/* Brings the calling thread up to date, starting the library if need be. NULL when nothing is being recorded. */
struct thread *recording_synchronise(void);

/* Brings a claimed sender of the calling thread up to date. Fails when nothing is being recorded. */
bool recording_synchronise_sender(struct sender *sender);

/* Claims a sender of a thread whose first one is in use: an abandoned one, or a spare. NULL if there is none. */
struct sender *recording_claim_spare(struct thread *thread, bool is_guest, const struct call_frame *frame);

/* A bare task (storage.h) has had to leave something out. The next thread to enter the recorder says so. */
void recording_note_bare_task(void);

/* Goes on over the FIFO, to give the shared memory back. Returns whether that worked. */
bool recording_move_to_fifo(void);

/* What ending the recording and recording_unmap_stack_caches() would unmap. */
struct recording_size {
	size_t allocated_bytes, shared_bytes;
};

struct recording_size recording_measure(void);

/* Ends the recording because the program needs that. Waits a little for other threads to leave its buffers. */
void recording_give_way(enum wire_stop_cause cause);

/* After that, for a program that is short of address space. Otherwise the caches stay for the next attach. */
void recording_unmap_stack_caches(void);

/* Call when a seccomp filter has been added. If it forbids sockets, children will take the FIFO. */
void recording_stop_if_sandboxed(void);

enum attach_result recording_attach(const char *session);

/* Returns whether that changed anything. */
bool recording_set_paused(bool paused);

/* Tells the collector to wait for a child's greeting, or with -1 no longer to. Safe in a child of vfork. Returns
 * whether the recording goes on. */
bool recording_expect_child(int count);

/* Call before starting a child that shares this process's memory. */
void recording_expect_shared_memory(void);

/* What a program that this process runs needs in order to be recorded. It lasts across fork. */
struct inheritance {
	char session[SESSION_MAX_BYTES]; /* Empty when nothing is being recorded. */
	char session_at_birth[SESSION_MAX_BYTES];
	char library_path[WIRE_PATH_BYTES];
	uint32_t flags;
	bool has_stalled; /* The latest recording ended because its collector stood still. */
};

extern struct inheritance recording_inheritance;

/* Whether a recording is open. Tells also whether the caller is the recorded process, and not a child of vfork. */
bool recording_is_open(bool *in_own_process);

static inline bool recording_is_of_this_process(void)
{
	bool in_own_process;
	return recording_is_open(&in_own_process) && in_own_process;
}
