/* The folder of FIFOs is made for the user of a run's first process. A service's workers often run as another, so this
 * lets further users in, through an access control list. */
#pragma once

#include <sys/types.h>

/* Does nothing where the file system has no such lists; a process of that user is then refused the FIFO. */
void fifo_access_grant(int folder_fd, uid_t user);
