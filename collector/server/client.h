/* Messages for the user, which the client (the heaptrack command) prints. Any thread may send them.
 *
 * A client that is stopped reads nothing, and a draining thread must not wait for it. So only a few different messages
 * are ever sent, and the socket always has room for those. */
#pragma once

#include "common/protocol/control.h"

/* `type` is CONTROL_WARNING or CONTROL_FAILURE. The client always learns that there was a failure. */
void client_say(enum control_type type, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The same about one process. What holds for many, as for a server's workers, is told of the first two only. */
void client_say_of_process(enum control_type type, const char *program, pid_t pid, const char *text);

/* For a message that may be dropped if the client has fallen behind. */
void client_send_if_room(const struct control_message *message);
