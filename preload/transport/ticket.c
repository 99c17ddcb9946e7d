#include "preload/transport/ticket.h"

#include <sys/prctl.h>

#include "preload/platform/system.h"

_Atomic bool ticket_times_are_forbidden;

void ticket_check_thread(const struct wire_header *header)
{
	int mode = 0;
	if ((header->flags & WIRE_MAY_TIME) && (SYSCALL(SYS_prctl, PR_GET_TSC, &mode) != 0 || mode != PR_TSC_ENABLE))
		ticket_times_are_forbidden = true;
}
