/* A signal handler or a coroutine may fork while it has interrupted a hook, and the child may go back to that hook. The
 * hook then needs the memory that a child normally loses. These three are called around every fork. */
#pragma once

void interrupted_fork_prepare(void);
void interrupted_fork_finish_in_parent(void);

/* For a fork that runs no handlers: whichever of the two its result calls for. Returns that result. */
long interrupted_fork_finish(long child);

/* The hook will finish in memory that nobody reads, and the thread takes a new state afterwards. */
void interrupted_fork_finish_in_child(void);
