#include "preload/record/recording.h"

#include <string.h>
#include <sys/mman.h>

#include "preload/platform/entries.h"
#include "preload/platform/hook.h"
#include "preload/platform/lock.h"
#include "preload/platform/redirect.h"
#include "preload/platform/sandbox.h"
#include "preload/platform/system.h"
#include "preload/record/sampler.h"
#include "preload/transport/descriptors.h"
#include "preload/unwind/libunwind.h"

enum { PATIENCE_MS = 200 }; /* For other threads to leave their hooks. */

struct inheritance recording_inheritance;
HOT_VARIABLE _Atomic bool recording_samples;

/* A page of its own, which a forked child sees zeroed. */
static struct {
	_Alignas(MACHINE_MAX_PAGE_BYTES) struct lock lock;
	bool started;
	bool keeps_retired; /* Lists that were left half changed cannot prove that nobody uses the buffers. */
	_Atomic bool idle;
	_Atomic bool has_bare_task, has_told_of_bare_task;
	_Atomic pid_t pid;
	struct recording *current;
	struct recording *_Atomic retired;
	struct thread_registry registry;
} process;

/* These last across fork. */
static _Atomic bool is_wiped_on_fork, library_has_started, was_attached;

static void retire_current(enum wire_stop_cause cause);

/* The page must be marked before the lock is first taken, or a child that is forked meanwhile would find it held. */
static void lock_process(void)
{
	if (!is_wiped_on_fork && !library_has_started)
		is_wiped_on_fork = SYSCALL(SYS_madvise, &process, sizeof process, MADV_WIPEONFORK) == 0;
	if (LIKELY(lock_acquire(&process.lock)))
		return;
	/* A child of vfork was killed in the middle of anything, perhaps of retiring the recording. */
	process.keeps_retired = true;
	if (process.current)
		retire_current(WIRE_STOP_CHILD_KILLED);
	process.idle = process.started;
}

static void unlock_process(void)
{
	lock_release(&process.lock);
}

static void destroy(struct recording *recording)
{
	connection_close(&recording->connection);
	step_cache_deinit(&recording->tables.steps);
	system_deallocate(recording, sizeof *recording);
}

static bool has_retired_recording(const struct sender *sender)
{
	return sender->recording && sender->recording != process.current;
}

/* The epoch has moved since they were retired, so a sender that is not claimed now will not touch them again. Each is
 * parted from them at once: a hook claims before it looks at the epoch, so they may never all be free together. */
static void release_retired(void)
{
	if (!process.retired || process.keeps_retired || !sender_end_quick_claims())
		return;
	bool are_in_use = false;
	for (struct sender *sender = process.registry.senders; sender; sender = sender->next) {
		if (!has_retired_recording(sender))
			continue;
		if (sender->claim) {
			are_in_use = true;
			continue;
		}
		sender->recording = NULL;
		scripts_reset_sender(sender);
		sender_trim(sender);
	}
	while (process.retired && !are_in_use) {
		struct recording *recording = process.retired;
		process.retired = recording->next_retired;
		destroy(recording);
	}
}

static void retire_current(enum wire_stop_cause cause)
{
	if (cause != WIRE_RUNNING)
		process.current->connection.header->stop_cause = cause;
	connection_check(&process.current->connection);
	if (process.current->connection.fifo) {
		descriptors_lock();
		process.current->connection.header->owner = 0;
		descriptors_close();
		descriptors_unlock();
	}
	recording_inheritance.has_stalled = process.current->connection.header->stop_cause == WIRE_STOP_STALLED;
	process.current->next_retired = process.retired;
	process.retired = process.current;
	process.current = NULL;
	process.idle = true;
	recording_samples = false;
	recording_inheritance.session[0] = '\0';
	epoch_advance();
	connection_release_filter();
	release_retired();
}

static void retire_if_closed(void)
{
	if (process.current && !wire_is_open(process.current->connection.header))
		retire_current(WIRE_RUNNING);
}

static enum attach_result begin(const char *session)
{
	struct recording *recording = is_wiped_on_fork ? system_allocate(sizeof *recording) : NULL;
	if (!recording)
		return ATTACH_NO_MEMORY;
	system_look_for_unknown_filter();
	enum attach_result result = step_cache_init(&recording->tables.steps)
					    ? connection_open(&recording->connection, session)
					    : ATTACH_NO_MEMORY;
	/* Hooks stay idle until the recording is current, so no block is recorded whose free could be missed. */
	if (result == ATTACH_OK)
		entries_install();
	if (result == ATTACH_OK && hook_setting.built_in_problem && !hook_setting.is_starting)
		result = ATTACH_BUILT_IN_ALLOCATOR;
	if (result != ATTACH_OK) {
		destroy(recording);
		return result;
	}
	struct wire_header *header = recording->connection.header;
	/* This shows that we have the buffers, should a forked child end before it sends anything. */
	header->private_bytes = step_cache_bytes(&recording->tables.steps);
	memmove(recording_inheritance.session, session, strlen(session) + 1);
	memcpy(recording_inheritance.library_path, header->library_path, sizeof header->library_path - 1);
	recording_inheritance.flags = header->flags;
	for (struct thread *thread = process.registry.threads; thread; thread = thread->next)
		thread->recording = NULL;
	recording_samples = header->sample_bytes != 0;
	process.has_bare_task = process.has_told_of_bare_task = false;
	process.current = recording;
	process.idle = false;
	epoch_advance();
	return ATTACH_OK;
}

/* Once for each program. A child that is forked halfway through does it again. */
static void start_library(void)
{
	hooks_resolve();
	if (is_wiped_on_fork)
		redirect_to_hooks();
	library_has_started = true;
	const char *session = libc_find_variable(libc_environment(), SESSION_VARIABLE);
	size_t bytes = session ? strlen(session) + 1 : 0;
	if (!session || bytes > SESSION_MAX_BYTES)
		return;
	memcpy(recording_inheritance.session_at_birth, session, bytes);
	if (hook_setting.preloaded) {
		memcpy(recording_inheritance.session, session, bytes);
		recording_inheritance.flags = WIRE_FOLLOW_CHILDREN;
		hook_setting.is_starting = true;
		entries_ask(true, false);
	}
}

static void start_process(void)
{
	if (process.started)
		return;
	if (library_has_started)
		entries_finish_in_child();
	else
		start_library();
	process.started = true;
	/* Children from before an attach have gone unseen. */
	lock_set_own_process(&process.pid, !hook_setting.preloaded || hook_setting.redirection_failed);
	process.pid = SYSCALL(SYS_getpid);
	descriptors_forget_parent();
	libunwind_note_fork();
	bool is_recorded = sandbox_allows_recording() && recording_inheritance.session[0] &&
			   (recording_inheritance.flags & WIRE_FOLLOW_CHILDREN) &&
			   begin(recording_inheritance.session) == ATTACH_OK;
	sender_choose_claims(is_recorded && hook_setting.preloaded && !sandbox_is_present() &&
			     (recording_inheritance.flags & WIRE_HAS_BARRIER));
	if (is_recorded)
		return;
	recording_inheritance.session[0] = '\0';
	process.idle = true;
}

static void retire_for_lack_of_room(void)
{
	if (process.registry.sender_count == WIRE_MAX_LANES)
		retire_current(WIRE_STOP_LIMIT);
	else
		retire_current(sandbox_is_present() ? WIRE_STOP_SANDBOX : WIRE_STOP_NO_MEMORY);
}

static struct thread *update_thread(struct thread *thread)
{
	uint32_t epoch = current_epoch;
	retire_if_closed();
	struct recording *recording = process.current;
	if (!recording)
		return NULL;
	if ((!thread || !thread->id) && !(thread = thread_adopt(&process.registry, process.pid))) {
		retire_for_lack_of_room();
		return NULL;
	}
	/* A new gap would lose track of whether the latest sample is still the thread's latest block. */
	bool keeps_gap = thread->recording == recording && thread->skip_bytes != THREAD_SKIPS_ALL;
	if (thread->recording != recording) {
		thread->recording = recording;
		thread->quiet = false;
		sampler_seed(&thread->random_state, thread->id);
	}
	uint64_t sample_bytes = recording->connection.header->sample_bytes;
	thread->sampling = sample_bytes != 0;
	if (recording->paused || thread->quiet)
		thread->skip_bytes = THREAD_SKIPS_ALL;
	else if (!keeps_gap)
		thread->skip_bytes = sampler_draw(&thread->random_state, sample_bytes);
	thread->epoch = epoch;
	return thread;
}

static NOINLINE struct thread *synchronise_under_lock(struct thread *thread)
{
	lock_process();
	start_process();
	release_retired();
	if (thread && !process.current)
		thread->recording = NULL;
	thread = update_thread(thread_current);
	unlock_process();
	return thread;
}

struct thread *recording_synchronise(void)
{
	if (libc_is_foreign()) {
		hooks_resolve();
		return NULL;
	}
	/* Each thread comes by once after the end, since its own hook may have kept the buffers from being released. */
	struct thread *thread = thread_current;
	return process.idle && !(thread && thread->recording) ? NULL : synchronise_under_lock(thread);
}

static bool join(struct sender *sender, struct recording *recording)
{
	struct connection *connection = &recording->connection;
	if (!connection_open_lane(connection, sender->index, &sender->lane))
		return false;
	sender->recording = recording;
	sender->scripts = &recording->scripts;
	sender->resizing = NULL;
	sender->announced = false;
	sender->sampling = connection->header->sample_bytes != 0;
	scripts_reset_sender(sender);
	return true;
}

static bool update_sender(struct sender *sender)
{
	uint32_t epoch = current_epoch;
	if (sender->recording != process.current)
		sender->recording = NULL;
	retire_if_closed();
	struct recording *recording = process.current;
	/* A sender from before a fork is not this process's. */
	if (!recording || sender->pid != process.pid)
		return false;
	if (!sender->recording && !join(sender, recording)) {
		retire_for_lack_of_room();
		return false;
	}
	recording->connection.header->private_bytes =
		step_cache_bytes(&recording->tables.steps) + process.registry.sender_count * 3 * machine_page_bytes();
	sender->finding_leaks = recording->connection.header->flags & WIRE_FIND_LEAKS;
	sender->sends_freed_sizes = was_attached && !sender->sampling;
	static const struct r_debug always_deleting = { .r_state = RT_DELETE };
	bool watches_frees = sender->sampling || recording->scripts.watches_frees || libc_next_namespace(image_loader);
	sender->loader = watches_frees || sender->sends_freed_sizes ? &always_deleting : image_loader;
	sender->loader_with_sizes = watches_frees || !sender->sends_freed_sizes ? &always_deleting : image_loader;
	sender->uses_libunwind = (recording->connection.header->flags & WIRE_LIBUNWIND) && libunwind_is_ready() &&
				 sender->index == sender->thread_index;
	bool is_plain =
		!sender->sampling && !sender->finding_leaks && !sender->uses_libunwind && !recording->scripts.active;
	sender->quick_bytes = is_plain ? WIRE_LARGE_BYTES : 0;
	/* The collector forgets a lane's numbers when it gets a new thread, and addresses may have new meanings. */
	uint32_t unload_count = recording->tables.unload_count;
	if (!sender->announced || sender->unload_count != unload_count || sender->uses_libunwind)
		stack_cache_clear(&sender->stacks);
	sender->unload_count = unload_count;
	sender->epoch = epoch;
	walk_reset(&sender->walk, &recording->tables, thread_current ? thread_current->id : process.pid);
	return true;
}

bool recording_synchronise_sender(struct sender *sender)
{
	/* This tells recording_move_to_fifo() that the claim is not for writing. */
	sender->epoch = 0;
	lock_process();
	bool updated = update_sender(sender), in_child = lock_is_held_by_child(&process.lock);
	unlock_process();
	if (!updated)
		return false;
	sender_announce(sender, in_child);
	if (process.has_bare_task && !atomic_exchange(&process.has_told_of_bare_task, true))
		sender_send_text(sender, WIRE_TEXT_MISSING,
				 "a task without the C library's thread-local storage is not recorded, so what it maps "
				 "is left out, and what it unmaps still counts");
	return true;
}

void recording_note_bare_task(void)
{
	if (!atomic_exchange(&process.has_bare_task, true))
		epoch_advance();
}

static struct sender *claim_spare(struct thread *thread, bool is_guest, const struct call_frame *frame)
{
	enum { MAX_SENDERS_OF_A_THREAD = 256 };
	struct wire_header *header = process.current->connection.header;
	struct sender *last = NULL;
	size_t count = 0;
	for (struct sender *sender = &thread->sender; sender; last = sender, sender = sender->spare, count++) {
		if (is_guest && sender == &thread->sender)
			continue;
		if (sender_claim(sender, frame))
			return sender;
		if (sender_claim_if_abandoned(sender, frame, SYSCALL(SYS_gettid))) {
			/* It may have been left in the middle of anything, so it joins afresh. */
			header->missed_calls++;
			sender->recording = NULL;
			sender->epoch = 0;
			return sender;
		}
	}
	struct sender *spare = count < MAX_SENDERS_OF_A_THREAD ? thread_add_spare(&process.registry, last) : NULL;
	if (spare && sender_claim(spare, frame))
		last->spare = spare;
	else
		header->missed_calls++;
	return spare;
}

struct sender *recording_claim_spare(struct thread *thread, bool is_guest, const struct call_frame *frame)
{
	lock_process();
	struct sender *sender =
		process.current && thread->sender.pid == process.pid ? claim_spare(thread, is_guest, frame) : NULL;
	unlock_process();
	return sender;
}

static bool has_busy_sender(void)
{
	for (const struct sender *sender = process.registry.senders; sender; sender = sender->next)
		if (sender->claim && sender->epoch)
			return true;
	return false;
}

bool recording_move_to_fifo(void)
{
	_Atomic uint32_t never_woken = 0;
	if (process.idle)
		return false;
	lock_process();
	/* From now on every hook waits for the lock. */
	epoch_advance();
	bool is_busy = true, can_tell = sender_end_quick_claims();
	for (int waited_ms = 0; can_tell && waited_ms < PATIENCE_MS && (is_busy = has_busy_sender()); waited_ms++)
		system_wait(&never_woken, 0, 1);
	struct recording *recording = process.current;
	bool moved =
		recording && !is_busy && connection_move_to_fifo(&recording->connection, recording_inheritance.session);
	for (struct sender *sender = process.registry.senders; moved && sender && process.current;
	     sender = sender->next)
		if (sender->recording == recording &&
		    !connection_open_lane(&recording->connection, sender->index, &sender->lane))
			retire_for_lack_of_room();
	unlock_process();
	return moved;
}

struct recording_size recording_measure(void)
{
	struct recording_size size = { 0 };
	lock_process();
	struct recording *recording = process.current;
	if (recording) {
		size.allocated_bytes = sizeof *recording + step_cache_bytes(&recording->tables.steps) +
				       (recording->connection.fifo ? sizeof(struct fifo) : 0);
		size.shared_bytes = connection_shared_bytes(&recording->connection);
	}
	for (struct sender *sender = process.registry.senders; sender && !process.keeps_retired; sender = sender->next)
		size.allocated_bytes += sender->stacks.bytes;
	unlock_process();
	return size;
}

void recording_give_way(enum wire_stop_cause cause)
{
	_Atomic uint32_t never_woken = 0;
	for (int waited_ms = 0; (!process.idle || process.retired) && waited_ms < PATIENCE_MS; waited_ms++) {
		if (waited_ms)
			system_wait(&never_woken, 0, 1);
		lock_process();
		start_process();
		if (process.current)
			retire_current(cause);
		release_retired();
		unlock_process();
	}
}

void recording_unmap_stack_caches(void)
{
	lock_process();
	/* A sender gets a recording only under the lock, and does not look at its cache without one. */
	for (struct sender *sender = process.registry.senders; sender && !process.keeps_retired; sender = sender->next)
		if (!sender->recording)
			stack_cache_unmap(&sender->stacks);
	unlock_process();
}

void recording_stop_if_sandboxed(void)
{
	if (!sandbox_allows_recording())
		recording_give_way(WIRE_STOP_SANDBOX);
	char *transport = &recording_inheritance.session[SESSION_TRANSPORT_AT];
	if (*transport == SESSION_SHARED && !sandbox_allows_shared_memory())
		*transport = SESSION_FIFO_IN_SANDBOX;
}

enum attach_result recording_attach(const char *session)
{
	lock_process();
	start_process();
	if (process.current)
		connection_check(&process.current->connection);
	retire_if_closed();
	was_attached |= !process.current;
	hook_setting.is_starting = false;
	entries_ask(!process.current, !process.current && hook_setting.awaits_entries);
	enum attach_result result = process.current ? ATTACH_ALREADY_RECORDED : begin(session);
	unlock_process();
	return result;
}

bool recording_set_paused(bool paused)
{
	lock_process();
	bool changes = process.current && process.current->paused != paused;
	if (changes) {
		process.current->paused = paused;
		epoch_advance();
	}
	unlock_process();
	return changes;
}

bool recording_expect_child(int count)
{
	if (process.idle)
		return false;
	lock_process();
	if (process.current && count > 0 && connection_is_frozen(&process.current->connection))
		retire_current(WIRE_STOP_STALLED);
	retire_if_closed();
	if (process.current) {
		process.current->connection.header->children_started += count;
		connection_check(&process.current->connection);
	}
	unlock_process();
	return !process.idle;
}

void recording_expect_shared_memory(void)
{
	/* After a fork that ran no handlers, the child to come would otherwise start the recording as its own. */
	if (!process.pid) {
		lock_process();
		start_process();
		unlock_process();
	}
	lock_expect_children();
}

bool recording_is_open(bool *in_own_process)
{
	*in_own_process = false;
	if (process.idle)
		return false;
	/* A child that no hook has seen begin is known by now, if all it does is to run a program or to exit. */
	long pid = SYSCALL(SYS_getpid);
	if (pid != process.pid)
		lock_expect_children();
	lock_process();
	start_process();
	*in_own_process = pid == process.pid;
	if (process.current)
		connection_check(&process.current->connection);
	retire_if_closed();
	bool open = process.current != NULL;
	unlock_process();
	return open;
}
