/* The two FIFOs that the library holds open with --transport=fifo, in a program that believes all descriptors its own.
 *
 * They get high numbers. The hooks of close and its kin spare them, and the hooks of dup2 move them out of the way. A
 * raw system call can still take one, so each is checked before it is used, and opened again by name if it is gone. The
 * lock keeps those hooks from coming between the check and the use. */
#pragma once

#include "common/protocol/fifo.h"

/* The numbers, or 0. Any thread may read them at any time. */
extern _Atomic int descriptor_numbers[2] __attribute__((visibility("hidden")));

/* Takes the lock, and chooses the names in a session's folder. Returns their id. */
uint64_t descriptors_begin(const char *session);

/* Opens a FIFO in the folder; with O_CREAT it makes that first. `name` NULL stands for the role's own. */
long descriptors_open(const char *name, enum fifo_role role, int flags);

/* Blocks signals too. Returns the descriptor of the events, or a negative errno. */
long descriptors_lock(void);
void descriptors_unlock(void);

/* Under the lock: the descriptor of the events or the replies, or a negative errno. That is ESRCH after the end, and in
 * a child of vfork which cannot open it. */
long descriptors_get(enum fifo_role role);

/* Under the lock: whether a child of vfork was killed while it held that, since descriptors_begin(). */
bool descriptors_were_abandoned(void);

/* Whether this number is one of the two, and still leads to its FIFO. */
bool descriptors_still_has(int number);

void descriptors_close(void);

/* For a new process, before anything else. */
void descriptors_forget_parent(void);

/* The program is about to put a file of its own at this number. */
void descriptors_vacate(int number);
