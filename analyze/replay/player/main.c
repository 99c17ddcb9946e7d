/* The process in which heaptrack-replay tries one allocator. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "analyze/replay/player/calls.h"
#include "analyze/replay/player/probe.h"
#include "analyze/replay/player/stopwatch.h"
#include "analyze/replay/player/system.h"
#include "analyze/replay/player/workers.h"

static bool take_turn(void)
{
	char byte = 0;
	return TEMP_FAILURE_RETRY(write(PLAYER_SOCKET_FD, &byte, 1)) == 1 &&
	       TEMP_FAILURE_RETRY(read(PLAYER_SOCKET_FD, &byte, 1)) == 1;
}

int main(void)
{
	struct mailbox *mailbox = system_open_mailbox();
	if (!mailbox) {
		fputs(PLAYER_FILE_NAME ": only heaptrack-replay starts this program\n", stderr);
		return 2;
	}
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (mailbox->job == JOB_PROBE) {
		mailbox->verdict = probe_allocator(mailbox);
		take_turn();
		return 0;
	}
	stopwatch_calibrate();
	calls_init(mailbox);
	workers_init(mailbox);
	while (take_turn())
		workers_play_batch();
	return 0;
}
