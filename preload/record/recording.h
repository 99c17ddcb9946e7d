/* The life of a recording in this process: its start at launch, fork or attach, its end, and keeping each thread in
 * step with it. Hooks notice every change through one number, the epoch. */
#pragma once

#include "preload/record/modules.h"
#include "preload/record/scripts.h"
#include "preload/record/thread.h"
#include "preload/transport/connection.h"

struct recording {
	step_cache steps;
	bool paused;
	struct scripts scripts;
	struct recording *next_retired;
	struct connection connection;
	struct module_table modules;
};

/* Never 0. */
extern _Atomic uint32_t recording_epoch __attribute__((visibility("hidden")));

/* Brings the calling thread up to date, starting the library if need be. NULL when nothing is being recorded. */
struct thread *recording_synchronise(void);

/* Makes every thread synchronise, read its name again and forget its previous stack. */
void recording_advance_epoch(void);

/* Ends the recording, if it is still the current one, and tells the collector the cause unless it is WIRE_RUNNING. */
void recording_stop(struct recording *recording, enum wire_stop_cause cause);

/* Ends whichever recording is current, because the program needs that. */
void recording_give_way(enum wire_stop_cause cause);

/* Call when a seccomp filter has been added. */
void recording_stop_if_sandboxed(void);

enum attach_result recording_attach(const char *session);

/* Returns whether that changed anything. */
bool recording_set_paused(bool paused);

/* Tells the collector to wait for a child's greeting, or with -1 no longer to. Safe in a child of vfork. */
void recording_expect_child(int count);

/* What a program that this process runs needs in order to be recorded. It lasts across fork. */
struct inheritance {
	char session[SESSION_MAX_BYTES]; /* Empty when nothing is being recorded. */
	char session_at_birth[SESSION_MAX_BYTES];
	char library_path[WIRE_PATH_BYTES];
	uint32_t flags;
};

extern struct inheritance recording_inheritance;

/* Whether a recording is open. Tells also whether the caller is the recorded process, and not a child of vfork. */
bool recording_is_open(bool *in_own_process);
