/* A signal handler may fork while its thread is inside the recorder, and the child may return from the handler. The
 * interrupted hook then needs what a child normally loses. These are for the three handlers of pthread_atfork. */
#pragma once

void interrupted_fork_prepare(void);
void interrupted_fork_finish_in_parent(void);

/* The hook will finish in memory that nobody reads, and the thread takes a new state afterwards. */
void interrupted_fork_finish_in_child(void);
