/* What heaptrack and heaptrack-export agree on, beside the latter's command line. */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "common/base/memory.h"

#define EXPORT_CREDENTIALS_VARIABLE "HEAPTRACK_PUSH_CREDENTIALS"

/* Moves the credentials out of the environment, and out of what /proc shows of it. Gives NULL if there are none; the
 * caller frees them. */
static inline char *export_take_credentials(void)
{
	char *value = getenv(EXPORT_CREDENTIALS_VARIABLE);
	if (!value)
		return NULL;
	char *copy = *value ? must_strdup(value) : NULL;
	explicit_bzero(value, strlen(value));
	unsetenv(EXPORT_CREDENTIALS_VARIABLE);
	return copy;
}
