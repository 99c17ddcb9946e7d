#include "injector/attach/injection.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/base/files.h"
#include "common/process/program_type.h"
#include "common/protocol/wire.h"
#include "injector/attach/subprocess.h"

enum { MAX_ATTEMPTS = 20, RETRY_STEP_US = 200 };

static bool check_allocator(const struct target *target, struct error *err)
{
	struct program program;
	program_inspect(target->program_path, &program);
	return program_uses_shared_allocator(&program, target->name, err);
}

bool injection_prepare(struct injection *injection, pid_t pid, bool ignore_seccomp, struct error *err)
{
	*injection = (struct injection){ .library_path = private_file_path(PRELOAD_FILE_NAME),
					 .ignore_seccomp = ignore_seccomp };
	return target_open(&injection->target, pid, err) && check_allocator(&injection->target, err) &&
	       library_prepare(&injection->library, &injection->target, injection->library_path, "heaptrack_attach",
			       err);
}

void injection_deinit(struct injection *injection)
{
	library_deinit(&injection->library);
	target_close(&injection->target);
	free(injection->library_path);
}

static const char *describe(enum attach_result result)
{
	switch (result) {
	case ATTACH_ALREADY_RECORDED:
		return "is already being recorded; end the other heaptrack first";
	case ATTACH_THREAD_BUSY:
		return "is always inside heaptrack's library; try again later";
	case ATTACH_NO_SOCKET:
		return "cannot open a socket to the collector; raise its limit on open files or relax its sandbox";
	case ATTACH_NO_COLLECTOR:
		return "cannot reach the collector; check that its sandbox allows unix sockets";
	case ATTACH_OTHER_VERSION:
		return "holds the library of another version of heaptrack; use that version, or restart the process";
	case ATTACH_NO_MEMORY:
		return "cannot map memory for recording; raise its limits";
	case ATTACH_NO_FIFO:
		return "cannot open a FIFO in its /tmp; raise its limit on open files or relax its sandbox";
	case ATTACH_BUILT_IN_ALLOCATOR:
		return "has an allocator built in; build it with the system's allocator or a shared one";
	default:
		return "was turned away by the collector; try again";
	}
}

/* Sets `may_retry` where the cause of a failure passes. */
static bool borrow_and_join(struct injection *injection, bool *may_retry, struct error *err)
{
	*may_retry = false;
	struct borrowed borrowed;
	const struct search_options options = {
		.loads_library = !injection->library.entry_address,
		.seccomp_remedy =
			injection->ignore_seccomp ? NULL : "if you know that it will not, go on with --ignore-seccomp"
	};
	if (!borrow_begin(&borrowed, &injection->target, &options, err))
		return false;
	uint64_t value = 0;
	bool called = library_load(&injection->library, &borrowed, err) &&
		      borrow_put_text(&borrowed, injection->session_id, err) &&
		      borrow_call(&borrowed,
				  &(struct remote_call){ .function = injection->library.entry_address,
							 .arguments = { borrowed.scratch } },
				  &value, err);
	borrow_end(&borrowed);
	injection->held_ns += borrowed.held_ns;
	enum attach_result result = (enum attach_result)value;
	*may_retry = called ? result == ATTACH_THREAD_BUSY : borrowed.found_allocator_locked;
	return called && (result == ATTACH_OK || fail(err, "%s %s", injection->target.name, describe(result)));
}

static bool inject(void *context, struct error *err)
{
	struct injection *injection = context;
	/* On a busy machine, the thread is held mostly while we wait for a processor. Only root may do this. */
	setpriority(PRIO_PROCESS, 0, PRIO_MIN);
	bool may_retry = true;
	for (int attempt = 0; may_retry && attempt < MAX_ATTEMPTS; attempt++, usleep(attempt * RETRY_STEP_US))
		if (borrow_and_join(injection, &may_retry, err))
			return true;
	return false;
}

bool injection_run(struct injection *injection, const char *session_id, struct error *err)
{
	injection->session_id = session_id;
	return run_in_subprocess(inject, injection, sizeof *injection, err);
}
