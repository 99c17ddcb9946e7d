/* Messages for the user, which the client (the heaptrack command) prints. Any thread may send them.
 *
 * A client that is stopped reads nothing, and a draining thread must not wait for it. So only a few different messages
 * are ever sent, and the socket always has room for those. */
#pragma once

#include "common/protocol/control.h"

/* `type` is CONTROL_WARNING or CONTROL_FAILURE. The client always learns that there was a failure. */
void client_say(enum control_type type, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* For a message that may be dropped if the client has fallen behind. */
void client_send_if_room(const struct control_message *message);
