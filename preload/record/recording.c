#include "preload/record/recording.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "preload/hooks/environment.h"
#include "preload/platform/hook.h"
#include "preload/platform/image.h"
#include "preload/platform/redirect.h"
#include "preload/platform/sandbox.h"
#include "preload/platform/system.h"
#include "preload/record/recorder.h"
#include "preload/record/sampler.h"

extern void *__libc_stack_end;

_Atomic uint32_t recording_epoch = 1;
struct inheritance recording_inheritance;

/* A page of its own, which a forked child sees zeroed. */
static struct {
	_Alignas(WIRE_PAGE_BYTES) struct system_lock lock;
	bool started;
	_Atomic bool idle;
	pid_t pid;
	struct recording *current, *retired;
	struct thread_list threads;
} process;

void recording_advance_epoch(void)
{
	while (atomic_fetch_add(&recording_epoch, 1) == UINT32_MAX)
		;
}

static void destroy(struct recording *recording)
{
	connection_close(&recording->connection);
	step_cache_deinit(&recording->steps);
	scripts_deinit(&recording->scripts);
	system_release(recording, sizeof *recording);
}

/* A thread that enters the recorder from now on sees the new epoch before it touches an old recording. */
static void release_retired(void)
{
	if (!process.retired)
		return;
	for (const struct thread *thread = process.threads.first; thread; thread = thread->next)
		if (thread->busy && thread->recording && thread->recording != process.current)
			return;
	for (struct thread *thread = process.threads.first; thread; thread = thread->next) {
		if (thread->recording && thread->recording != process.current) {
			thread->recording = NULL;
			thread_trim(thread);
		}
	}
	while (process.retired) {
		struct recording *recording = process.retired;
		process.retired = recording->next_retired;
		destroy(recording);
	}
}

static void retire_current(enum wire_stop_cause cause)
{
	if (cause != WIRE_RUNNING)
		process.current->connection.header->stop_cause = cause;
	process.current->next_retired = process.retired;
	process.retired = process.current;
	process.current = NULL;
	process.idle = true;
	recording_inheritance.session[0] = '\0';
	recording_advance_epoch();
	connection_release_filter();
	release_retired();
}

static void retire_if_closed(void)
{
	if (process.current && !connection_is_open(process.current->connection.header))
		retire_current(WIRE_RUNNING);
}

static enum attach_result begin(const char *session)
{
	struct recording *recording = system_allocate(sizeof *recording);
	if (!recording)
		return ATTACH_NO_MEMORY;
	enum attach_result result = step_cache_init(&recording->steps)
					    ? connection_open(&recording->connection, session)
					    : ATTACH_NO_MEMORY;
	if (result != ATTACH_OK) {
		destroy(recording);
		return result;
	}
	const struct wire_header *header = recording->connection.header;
	memmove(recording_inheritance.session, session, strlen(session) + 1);
	memcpy(recording_inheritance.library_path, header->library_path, sizeof header->library_path - 1);
	recording_inheritance.flags = header->flags;
	process.current = recording;
	process.idle = false;
	recording_advance_epoch();
	return ATTACH_OK;
}

/* Once for each program; a forked child finds it done. */
static void start_library(void)
{
	hooks_resolve();
	redirect_to_hooks();
	recorder_loader = image_loader();
	/* Before libc's own constructor, the environment is only on the stack. */
	char **arguments = (char **)__libc_stack_end + 1;
	const char *session =
		environment_get(environ ? environ : arguments + (uintptr_t)arguments[-1] + 1, SESSION_VARIABLE);
	size_t bytes = session ? strlen(session) + 1 : 0;
	if (!session || bytes > SESSION_MAX_BYTES)
		return;
	memcpy(recording_inheritance.session_at_birth, session, bytes);
	if (hook_setting.preloaded) {
		memcpy(recording_inheritance.session, session, bytes);
		recording_inheritance.flags = WIRE_FOLLOW_CHILDREN;
	}
}

static void start_process(void)
{
	if (process.started)
		return;
	if (!recorder_loader)
		start_library();
	process.started = true;
	process.pid = SYSCALL(SYS_getpid);
	bool notices_forks = SYSCALL(SYS_madvise, &process, sizeof process, MADV_WIPEONFORK) == 0;
	if (notices_forks && sandbox_allows_recording() && recording_inheritance.session[0] &&
	    (recording_inheritance.flags & WIRE_FOLLOW_CHILDREN) && begin(recording_inheritance.session) == ATTACH_OK)
		return;
	recording_inheritance.session[0] = '\0';
	process.idle = true;
}

static bool join(struct thread *thread, struct recording *recording)
{
	struct connection *connection = &recording->connection;
	uint32_t extent = thread->index / WIRE_EXTENT_LANES;
	if (!connection_map_extent(connection, extent))
		return false;
	lane_init(&thread->lane, connection->header, connection->extents[extent], thread->index);
	if (connection->header->lane_count <= thread->index)
		connection->header->lane_count = thread->index + 1;
	thread->recording = recording;
	thread->announced = thread->quiet = false;
	thread->sampling = connection->header->sample_bytes != 0;
	thread->finding_leaks = connection->header->flags & WIRE_FIND_LEAKS;
	sampler_seed(&thread->random_state, thread->id);
	return true;
}

static enum wire_stop_cause why_no_thread_can_join(void)
{
	if (process.threads.count == WIRE_MAX_LANES)
		return WIRE_STOP_LIMIT;
	return sandbox_is_present() ? WIRE_STOP_SANDBOX : WIRE_STOP_NO_MEMORY;
}

static struct thread *update_thread(struct thread *thread)
{
	struct recording *recording = process.current;
	if (!recording)
		return NULL;
	if (!thread || !thread->id) {
		/* A child of vfork would leave its parent's thread with the wrong id. */
		if (SYSCALL(SYS_getpid) != process.pid) {
			recording->connection.header->missed_calls++;
			return NULL;
		}
		thread = thread_adopt(&process.threads);
	}
	if (!thread || (thread->recording != recording && !join(thread, recording))) {
		retire_current(why_no_thread_can_join());
		return NULL;
	}
	struct wire_header *header = recording->connection.header;
	header->private_bytes = step_cache_bytes(&recording->steps) + process.threads.count * 3 * WIRE_PAGE_BYTES;
	thread->epoch = recording_epoch;
	thread->skip_bytes = recording->paused || thread->quiet
				     ? UINT64_MAX
				     : sampler_draw(&thread->random_state, header->sample_bytes);
	walk_forget(&thread->walk);
	return thread;
}

static NOINLINE struct thread *synchronise_under_lock(struct thread *thread)
{
	system_lock(&process.lock);
	start_process();
	release_retired();
	if (thread && thread->recording != process.current)
		thread->recording = NULL;
	thread = update_thread(thread);
	system_unlock(&process.lock);
	if (thread)
		recorder_announce_thread(thread);
	return thread;
}

struct thread *recording_synchronise(void)
{
	struct thread *thread = thread_current;
	if (process.idle && !(thread && thread->recording))
		return NULL;
	/* In a signal handler, the interrupted hook's state must stay as it is. */
	return thread && thread->busy ? thread : synchronise_under_lock(thread);
}

void recording_stop(struct recording *recording, enum wire_stop_cause cause)
{
	system_lock(&process.lock);
	if (recording && recording == process.current)
		retire_current(cause);
	system_unlock(&process.lock);
}

void recording_give_way(enum wire_stop_cause cause)
{
	system_lock(&process.lock);
	if (process.current)
		retire_current(cause);
	system_unlock(&process.lock);
}

void recording_stop_if_sandboxed(void)
{
	if (!sandbox_allows_recording())
		recording_give_way(WIRE_STOP_SANDBOX);
}

enum attach_result recording_attach(const char *session)
{
	if (thread_current && thread_current->busy)
		return ATTACH_THREAD_BUSY;
	if (hook_setting.allocator_built_in && !hook_setting.preloaded)
		return ATTACH_BUILT_IN_ALLOCATOR;
	system_lock(&process.lock);
	start_process();
	retire_if_closed();
	enum attach_result result = process.current ? ATTACH_ALREADY_RECORDED : begin(session);
	system_unlock(&process.lock);
	return result;
}

bool recording_set_paused(bool paused)
{
	system_lock(&process.lock);
	bool changes = process.current && process.current->paused != paused;
	if (changes) {
		process.current->paused = paused;
		recording_advance_epoch();
	}
	system_unlock(&process.lock);
	return changes;
}

void recording_expect_child(int count)
{
	if (process.idle)
		return;
	system_lock(&process.lock);
	if (process.current)
		process.current->connection.header->children_started += count;
	system_unlock(&process.lock);
}

bool recording_is_open(bool *in_own_process)
{
	system_lock(&process.lock);
	start_process();
	*in_own_process = SYSCALL(SYS_getpid) == process.pid;
	retire_if_closed();
	bool open = process.current != NULL;
	system_unlock(&process.lock);
	return open;
}
