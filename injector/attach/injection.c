#include "injector/attach/injection.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/base/files.h"
#include "common/base/units.h"
#include "common/process/program_type.h"
#include "common/protocol/wire.h"
#include "injector/attach/subprocess.h"
#include "injector/command/allocator_check.h"

enum { MAX_ATTEMPTS = 20, RETRY_STEP_US = 200, LOCKED_RETRY_MS = 4000 };

bool injection_prepare(struct injection *injection, pid_t pid, const struct options *options, struct error *err)
{
	*injection = (struct injection){ .ignore_seccomp = options->ignore_seccomp };
	const struct target *target = &injection->target;
	if (!target_open(&injection->target, pid, err))
		return false;
	bool is_musl = target->modules.is_musl;
	injection->library_path =
		private_file_path(is_musl ? PRELOAD_FILE_NAME PRELOAD_MUSL_SUFFIX : PRELOAD_FILE_NAME);
	bool is_fit = (!is_musl || program_can_load_musl_library(target->name, err)) &&
		      allocator_check(options, target->program_path, target->pid, target->name, err) &&
		      library_prepare(&injection->library, &injection->target, injection->library_path,
				      "heaptrack_attach", err);
	/* The entries of a built-in allocator can be hooked only once, so the build that has them must record. */
	if (is_fit && allocator_check_found_one())
		library_prefer_other_build(&injection->library);
	return is_fit;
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
		return "has an allocator built in, whose code it may not change or another tool has changed; "
		       "lift MemoryDenyWriteExecute or its like, or leave the allocator out with --hook none";
	default:
		return "was turned away by the collector; try again";
	}
}

static bool call_entry(struct borrowed *borrowed, uint64_t entry, const char *session_id, enum attach_result *result,
		       struct error *err)
{
	uint64_t value;
	if (!borrow_put_text(borrowed, session_id, err) ||
	    !borrow_call(borrowed, &(struct remote_call){ .function = entry, .arguments = { borrowed->scratch } },
			 &value, err))
		return false;
	*result = (enum attach_result)value;
	return true;
}

/* Every version of the library says whether it is recording before it rejects an empty session. */
static bool ask_other_builds(const struct library *library, struct borrowed *borrowed, enum attach_result *result,
			     struct error *err)
{
	/* They have not been given the filters. Should one be recording after all, both do. */
	if (library->other_entries.count &&
	    seccomp_first_call(&borrowed->thread.filters, further_calls, SECCOMP_MAY_KILL))
		return true;
	for (size_t i = 0; i < library->other_entries.count && *result == ATTACH_OK; i++) {
		if (!call_entry(borrowed, library->other_entries.items[i], "", result, err))
			return false;
		if (*result != ATTACH_ALREADY_RECORDED && *result != ATTACH_THREAD_BUSY)
			*result = ATTACH_OK;
	}
	return true;
}

/* The library then makes no call for which they would kill the process. */
static bool hand_over_filters(const struct library *library, struct borrowed *borrowed, struct error *err)
{
	const struct seccomp_filters *filters = &borrowed->thread.filters;
	for (size_t i = 0; i < filters->programs.count; i++) {
		const struct sock_fprog *program = &filters->programs.items[i];
		if (!seccomp_filter_may_kill(program->filter, program->len))
			continue;
		const struct remote_call note = { .function = library_function(library, borrowed->target,
									       "heaptrack_note_filter"),
						  .arguments = { borrowed->scratch, program->len } };
		uint64_t nothing;
		if (!target_write(borrowed->target, borrowed->scratch, program->filter,
				  program->len * sizeof *program->filter))
			return borrow_fail_lost(borrowed, err);
		if (!borrow_call(borrowed, &note, &nothing, err))
			return false;
	}
	return true;
}

static bool join(struct injection *injection, struct borrowed *borrowed, enum attach_result *result, struct error *err)
{
	struct library *library = &injection->library;
	*result = ATTACH_OK;
	return ask_other_builds(library, borrowed, result, err) &&
	       (*result != ATTACH_OK ||
		(library_load(library, borrowed, err) && hand_over_filters(library, borrowed, err) &&
		 call_entry(borrowed, library->entry_address, injection->session_id, result, err)));
}

/* Sets `may_retry` where the cause of a failure passes. */
static bool borrow_and_join(struct injection *injection, uint64_t deadline_ms, bool *may_retry, struct error *err)
{
	*may_retry = false;
	struct borrowed borrowed;
	const struct search_options options = {
		.calls = injection->session_id[SESSION_TRANSPORT_AT] == SESSION_SHARED ? CALLS_OF_ATTACH
										       : CALLS_OF_FIFO_ATTACH,
		.loads_library = !injection->library.entry_address,
		.seccomp_remedy = injection->ignore_seccomp ? NULL : "risk it with --ignore-seccomp"
	};
	if (!borrow_begin(&borrowed, &injection->target, &options, err))
		return false;
	enum attach_result result;
	bool called = join(injection, &borrowed, &result, err);
	borrow_end(&borrowed);
	injection->held_ns += borrowed.held_ns;
	*may_retry =
		called ? result == ATTACH_THREAD_BUSY : borrowed.found_allocator_locked && monotonic_ms() < deadline_ms;
	return called && (result == ATTACH_OK || fail(err, "%s %s", injection->target.name, describe(result)));
}

static bool inject(void *context, struct error *err)
{
	struct injection *injection = context;
	/* On a busy machine, the thread is held mostly while we wait for a processor. Only root may do this. */
	setpriority(PRIO_PROCESS, 0, PRIO_MIN);
	/* Each try that finds the allocator locked holds a thread for a quarter of a second. */
	uint64_t deadline_ms = monotonic_ms() + LOCKED_RETRY_MS;
	bool may_retry = true;
	for (int attempt = 0; may_retry && attempt < MAX_ATTEMPTS; attempt++, usleep(attempt * RETRY_STEP_US))
		if (borrow_and_join(injection, deadline_ms, &may_retry, err))
			return true;
	return false;
}

bool injection_run(struct injection *injection, const char *session_id, struct error *err)
{
	injection->session_id = session_id;
	return run_in_subprocess(inject, injection, sizeof *injection, err);
}
