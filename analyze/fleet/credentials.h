/* What a server is told about who we are: USER:PASSWORD for basic authentication, or a bearer token. No message ever
 * holds any of it. */
#pragma once

#include "common/base/error.h"

/* Both strings are NULL if there are none. */
struct credentials {
	const char *path;
	char *secret; /* The password or token. */
	char *header; /* "Authorization: ..." */
};

/* From the file, or with a NULL path from the environment. Release them whether or not this succeeds. */
bool credentials_init(struct credentials *credentials, const char *path, struct error *err);
void credentials_deinit(struct credentials *credentials);

/* Reads the file again, since tokens expire. If it is unusable just now, what it held before stays. */
void credentials_refresh(struct credentials *credentials);

/* Whether a server's answer repeats some of them. */
bool credentials_appear_in(const struct credentials *credentials, const char *text);
