/* Which signals are worth a leak search before they are sent. The preload library includes this too. */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* SIGKILL is left out: whoever sends that does not want to wait. */
static inline bool signal_ends_by_default(int number)
{
	return number > 0 && number < NSIG && number != SIGKILL && number != SIGCHLD && number != SIGCONT &&
	       number != SIGURG && number != SIGWINCH && number != SIGSTOP && number != SIGTSTP && number != SIGTTIN &&
	       number != SIGTTOU;
}
