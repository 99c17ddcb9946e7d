/* Gets our library into a process and has it join a session. */
#pragma once

#include "common/process/remote/library.h"
#include "injector/command/options.h"

struct injection {
	struct target target;
	struct library library;
	char *library_path;
	const char *session_id;
	bool ignore_seccomp;
	uint64_t held_ns; /* How long the borrowed thread was kept from its work. */
};

/* Makes every check that can be made from outside. Release it either way. */
bool injection_prepare(struct injection *injection, pid_t pid, const struct options *options, struct error *err);
void injection_deinit(struct injection *injection);

/* The hooks are live when this succeeds. */
bool injection_run(struct injection *injection, const char *session_id, struct error *err);
